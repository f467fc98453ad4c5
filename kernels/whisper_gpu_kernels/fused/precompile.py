"""Filling Triton's cache in one go, so that no later file or batch size waits for a compiler."""

import hashlib
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
import triton
from triton.runtime.cache import get_cache_manager

from .launcher import Launcher, finished

log = logging.getLogger("whisper_gpu.kernels")

RECEIPT = "prepared.txt"


def prepare(gpu: Launcher, workload: str, rehearse: Callable[[], None]) -> None:
    digest = hashlib.sha256(f"{workload} {gpu.target} {triton.__version__}".encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    cache = get_cache_manager(digest.hexdigest())
    if cache.get_file(RECEIPT):
        return

    card = torch.cuda.get_device_name(gpu.device)
    log.info("compiling the kernels for %s on %s; this happens once", workload, card)
    loaders = ThreadPoolExecutor(initializer=torch.cuda.set_device, initargs=(gpu.device,))
    with gpu.compiling() as kernels, loaders:
        rehearse()
        # Loading a kernel may build its launcher with a C compiler, which is as slow as the kernel.
        list(loaders.map(lambda kernel: finished(kernel).run, dict.fromkeys(kernels)))
    cache.put(workload, RECEIPT, binary=False)
