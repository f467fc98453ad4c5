"""CUDA graphs, captured when first needed."""

import gc
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

import torch


def bucket(count: int) -> int:
    """The batch size that `count` is padded to, so that a few graphs serve every size."""
    grain = 1 if count <= 8 else 16 if count <= 64 else 32
    return -(-count // grain) * grain


class Graphs:
    """All graphs share one pool of scratch memory, so their results must land outside it."""

    def __init__(self) -> None:
        self._pool = torch.cuda.graph_pool_handle()
        # Freeing pinned memory records an event on the stream that copied it, which a capture
        # would swallow. torch hands out each priority's streams in turn; working ones have 0.
        self._stream = torch.cuda.Stream(priority=-1)
        self._graphs: dict[Hashable, torch.cuda.CUDAGraph] = {}
        self._seen: set[Hashable] = set()

    def run(self, key: Hashable, work: Callable[[], None]) -> None:
        """Do `work`, which must launch the same kernels on the same memory for the same `key`."""
        if key not in self._seen:  # loading a kernel is not allowed during a capture
            work()
            self._seen.add(key)
            return
        if key not in self._graphs:
            graph = torch.cuda.CUDAGraph()
            # `torch.cuda.graph` would first wait for the device and empty the allocator's cache.
            with torch.cuda.stream(self._stream), _no_collection():
                graph.capture_begin(self._pool, capture_error_mode="thread_local")
                try:
                    work()
                finally:
                    graph.capture_end()
            self._graphs[key] = graph
        self._graphs[key].replay()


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
