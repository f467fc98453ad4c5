"""Makes the most of the seconds in which torch is imported."""

import ctypes
import gc
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from whisper_gpu.errors import ModelError
from whisper_gpu.model.checkpoints import cache, hub, layout, official

_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_READ_BYTES = 16 << 20


@contextmanager
def collector_paused() -> Iterator[None]:
    """For imports, whose objects stay. Looking for garbage among them takes a sixth of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


def preload(model: str | None, device: str | None, task: str, root: cache.CacheRoot) -> None:
    """Start NVIDIA's driver and read the weights from their disk, in a thread.

    Both are only a head start. Loading the model does the same again, and reports what is wrong.
    """
    # The driver reads this when it starts, which is before torch can set it.
    os.environ.setdefault("CUDA_MODULE_LOADING", "LAZY")

    def work() -> None:
        on_gpu = str(device).lower() != "cpu" and _start_driver()
        with suppress(ModelError, OSError):
            _read_weights(model or official.default_model(on_gpu, task), root)

    threading.Thread(target=work, name="whisper-gpu-preload", daemon=True).start()


def _start_driver() -> bool:
    """Whether there is a GPU. Where there is no choice of GPUs, its context is created too."""
    try:
        driver = ctypes.CDLL(_DRIVER)
    except OSError:
        return False
    count = ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return False
    if count.value == 1:
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)
    return True


def _read_weights(model: str, root: cache.CacheRoot) -> None:
    """Into the system's file cache, where the model's map of the file then finds them."""
    source = hub.source_of(model)
    if place := source if isinstance(source, Path) else cache.whole_snapshot(source, root):
        buffer = bytearray(_READ_BYTES)
        for path in filter(Path.is_file, [place, *layout.weight_files(place)]):
            with path.open("rb", buffering=0) as file:
                while file.readinto(buffer):
                    pass
