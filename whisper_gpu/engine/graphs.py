"""CUDA graphs, captured when first needed."""

import gc
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

import torch

from whisper_gpu_kernels.caches import CAPTURE_LOCK

MOST_GRAPHS = 256  # each takes memory in the driver, and a server meets ever more shapes


class Graphs:
    """All graphs share one pool of scratch memory, so their results must land outside it."""

    def __init__(self) -> None:
        # Freeing pinned memory records an event on the stream that copied it, which a capture
        # would swallow. torch hands out each priority's streams in turn; working ones have 0.
        self._stream = torch.cuda.Stream(priority=-1)
        self._seen: set[Hashable] = set()
        self.forget()

    def forget(self) -> None:
        """Let go of the graphs and their scratch memory."""
        self._pool = torch.cuda.graph_pool_handle()
        self._graphs: dict[Hashable, torch.cuda.CUDAGraph] = {}  # the least recently used first

    def run(self, key: Hashable, work: Callable[[], None]) -> None:
        """Do `work`, which must launch the same kernels on the same memory for the same `key`."""
        if key not in self._seen:  # loading a kernel is not allowed during a capture
            work()
            self._seen.add(key)
            return
        graph = self._graphs.pop(key, None)
        if graph is None:
            graph = torch.cuda.CUDAGraph()
            # `torch.cuda.graph` would first wait for the device and empty the allocator's cache.
            with CAPTURE_LOCK, torch.cuda.stream(self._stream), _no_collection():
                graph.capture_begin(self._pool, capture_error_mode="thread_local")
                try:
                    work()
                finally:
                    graph.capture_end()
        self._graphs[key] = graph
        if len(self._graphs) > MOST_GRAPHS:
            del self._graphs[next(iter(self._graphs))]
        graph.replay()


@contextmanager
def _no_collection() -> Iterator[None]:
    """Garbage may hold an old graph, and destroying one breaks the capture of another."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
