"""A model on a device, and the one thread that gives that device work."""

import asyncio
import os
import threading
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Coroutine, Hashable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar, cast

import torch

from whisper_gpu_kernels import Backend, Operations, batched, for_device, reference
from whisper_gpu_kernels.caches import empty_cache
from whisper_gpu_kernels.support import describe_failure, warn_of_torch_path

from ..errors import DeviceError, ModelError
from ..model.checkpoints import Checkpoint
from ..model.precision import Precision
from .batcher import Batcher
from .budget import USUAL_WIDTH, out_of_memory, plan
from .lanes import Lane, LaneThreads, current_lane
from .memory import free_bytes, is_out_of_memory
from .rehearsal import rehearse, try_out
from .requests import Slot, WindowAudio
from .runner import Runner
from .transfers import Transfers
from .window import Window

T = TypeVar("T")

_PATIENCE = 300  # seconds for an answer to `check`; a large model's pass on a CPU can take a minute
# torch keeps a cuBLAS workspace for each stream for ever, so engines hand their streams on.
_idle_streams: defaultdict[torch.device, list[torch.cuda.Stream]] = defaultdict(list)


class Engine:
    """Callers `submit` coroutines, which run on the engine's thread and must never block it.

    There they open windows, and the work of all open windows is batched together.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: torch.device,
        precision: Precision,
        batch_size: int | None = None,
        max_memory: int | None = None,
        backend: Backend | None = None,
        repeatable: bool = False,
    ) -> None:
        if device.type == "cuda" and device.index is None:
            device = torch.device("cuda", torch.cuda.current_device())
        self.name, self.tokenizer = checkpoint.name, checkpoint.tokenizer
        self.config, self.device = checkpoint.config, device
        self._limits = batch_size, max_memory
        self._stream = _own_stream(device)
        self._transfers = Transfers(device)
        self.upload, self.fetch = self._transfers.upload, self._transfers.fetch

        self._shared: dict[Hashable, object] = {}
        self._process = os.getpid()
        self._lock = threading.Lock()
        self._closed = False
        self._loop = asyncio.new_event_loop()
        self._loop.set_default_executor(LaneThreads())
        self._stop = asyncio.Event()
        self._thread = threading.Thread(target=self._work, name="whisper-gpu-engine", daemon=True)
        self._thread.start()
        try:
            self.submit(self._start(checkpoint, precision, backend, repeatable)).result()
        except BaseException as error:
            self.close()
            if is_out_of_memory(error):
                raise out_of_memory(self._budget) from error
            raise

    @property
    def capacity(self) -> int:
        """The most windows that are open at once."""
        return self._budget.max_windows

    @property
    def scratch_bytes(self) -> int:
        """The memory that work outside a window may take for one pass."""
        return self._budget.scratch_bytes

    @property
    def backend(self) -> Backend:
        return "torch" if self.ops in (batched, reference) else "kernels"

    @property
    def is_inherited(self) -> bool:
        """Whether this is a copy in a forked process, where the engine's thread does not exist."""
        return os.getpid() != self._process

    def submit(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        """From any thread. Cancelling the future cancels the coroutine, which frees its windows."""
        if self.is_inherited:
            coroutine.close()
            raise ModelError("a model does not survive a fork: load it in the process that uses it")
        with self._lock:
            if self._closed:
                coroutine.close()
                raise ModelError("this model has been closed; load it again")
            return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    @contextmanager
    def lane(self, lane: Lane) -> Iterator[None]:
        """For a coroutine's work within the block, and that of the tasks that it starts there."""
        before = current_lane.get()
        current_lane.set(lane)
        self._batcher.count_clips(lane is Lane.CLIP)
        try:
            yield
        finally:
            self._batcher.count_clips(-(lane is Lane.CLIP))
            current_lane.set(before)

    @asynccontextmanager
    async def window(
        self, audio: WindowAudio, max_width: int = USUAL_WIDTH, priority: int = 0
    ) -> AsyncIterator[Window]:
        """Wait for a slot, then encode the audio followed by silence.

        Lower priorities go first. Never wait for a second window while holding one: there may be
        only one slot.
        """
        slot = Slot(audio=audio, max_width=max_width, priority=priority)
        self._batcher.open(slot)
        try:
            await slot.reply
            yield Window(slot, self._batcher, self.tokenizer, self.config)
        finally:
            self._batcher.close(slot)

    async def give_way(self) -> None:
        """Before much work in Python: wait while a clip in another lane needs the GIL."""
        await self._batcher.give_way(current_lane.get())

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """What all calls have in common, made on first use and dropped when the engine closes."""
        if key not in self._shared:
            self._shared[key] = make()
        return cast(T, self._shared[key])

    def with_memory(self, work: Callable[[], T]) -> T:
        """Do device work outside a window. If memory runs out, windows give way to it."""
        for _ in range(2):
            try:
                return work()
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
            self._batcher.shrink()
        raise out_of_memory(self._budget)

    def check(self) -> None:
        """From another thread. Raises `DeviceError` unless the engine's loop and device answer."""
        if not (self._thread.is_alive() or self._closed):
            raise DeviceError(f"the thread that drives {self.device} has ended: restart")
        probe = self.submit(self._probe())
        # Second by second, so that a pause of the whole process does not count.
        if not any(wait([probe], timeout=1).done or probe.done() for _ in range(_PATIENCE)):
            raise DeviceError(f"{self.device} has not answered for {_PATIENCE} s: restart")
        error = None if probe.cancelled() else probe.exception()
        if error and not is_out_of_memory(error):
            raise device_failure(self.device, error) from error

    def close(self) -> None:
        """Cancel whatever is running, and return the memory."""
        if self.is_inherited:
            return
        with self._lock:
            if not self._closed:
                self._closed = True
                self._loop.call_soon_threadsafe(self._stop.set)
        if threading.current_thread() is not self._thread:
            self._thread.join()

    async def _start(
        self,
        checkpoint: Checkpoint,
        precision: Precision,
        backend: Backend | None,
        repeatable: bool,
    ) -> None:
        self._load(checkpoint, precision, for_device(self.device, backend, repeatable))
        if self.backend == "kernels" and (failure := self._start_kernels()):
            if backend == "kernels":
                raise DeviceError(f"cannot use the backend kernels, because {failure}")
            if fault_of(self.device):
                raise DeviceError(f"{failure}, and stopped the GPU: run again with backend torch")
            warn_of_torch_path(self.device, failure)
            vars(self.runner).clear()  # the weights are read again, in the form that torch takes
            self._load(checkpoint, precision, batched)
        self.runner.release_memory()  # the temporaries of loading
        self._batcher = Batcher(self.runner, self._budget, self._transfers)
        self._serving = asyncio.create_task(self._batcher.serve())

    async def _probe(self) -> None:
        if self._serving.done():
            self._serving.result()
        await self.fetch(self.runner.table[:1])

    def _load(self, checkpoint: Checkpoint, precision: Precision, ops: Operations) -> None:
        pooled = ops is batched
        self.ops, self.precision = ops, precision.for_torch() if pooled else precision
        self._budget = budget = plan(
            self.config, self.precision, self.device, *self._limits, pooled=pooled
        )
        if self._stream is not None:
            _take_workspace(self.device)
        windows = budget.max_windows, budget.graphed_windows
        self.runner = Runner(
            checkpoint, self.precision, ops, budget.max_rows, self._transfers, *windows
        )

    def _start_kernels(self) -> str | None:
        """Compile the kernels and try them. Returns what went wrong, if anything did."""
        config = self.config
        shape = f"width {config.n_state}, {config.n_mels} mel bins, {config.n_vocab} tokens"
        is_batched = self.capacity > 1
        workload = f"{'batches' if is_batched else 'one window'} in {self.precision.name} ({shape})"
        try:
            self.ops.prepare(workload, partial(rehearse, self.runner, is_batched))
            try_out(self.runner)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            return describe_failure(error)
        return None

    def _work(self) -> None:
        with ExitStack() as stack:
            stack.enter_context(torch.inference_mode())
            if self._stream is not None:
                torch.cuda.set_device(self.device)
                stack.enter_context(torch.cuda.stream(self._stream))
            stack.enter_context(asyncio.Runner(loop_factory=lambda: self._loop)).run(
                self._stop.wait()
            )
        self._transfers.close()
        self._shared.clear()
        # A caller may keep an error or a stream, whose traceback leads to these.
        for holder in ("runner", "_batcher"):
            if hasattr(self, holder):
                vars(getattr(self, holder)).clear()
        empty_cache(self.device)
        if self._stream is not None:
            _idle_streams[self.device].append(self._stream)


def _own_stream(device: torch.device) -> torch.cuda.Stream | None:
    """Made in the caller's thread, since it starts CUDA, which fails on a card that is full."""
    if device.type != "cuda":
        return None
    try:
        free_bytes(device)
        with suppress(IndexError):
            return _idle_streams[device].pop()
        return torch.cuda.Stream(device)
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise DeviceError(f"{device} is full: stop other programs that use it") from error
        raise


def _take_workspace(device: torch.device) -> None:
    """cuBLAS's. Taken later, it would lie in some large freed block, and keep all of that."""
    square = torch.empty(64, 64, device=device)
    torch.addmm(square[0], square, square)


def fault_of(device: torch.device) -> RuntimeError | None:
    """After an illegal instruction or address, CUDA refuses all work until the process ends."""
    try:
        torch.zeros(1, device=device).cpu()
    except RuntimeError as error:
        return None if is_out_of_memory(error) else error
    return None


def device_failure(device: torch.device, error: BaseException) -> DeviceError:
    cause = str(error).strip().partition("\n")[0] or type(error).__name__
    return DeviceError(f"the work on {device} has failed ({cause}): restart the process")
