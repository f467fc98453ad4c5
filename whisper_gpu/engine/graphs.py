"""CUDA graphs, captured when first needed."""

from collections.abc import Callable, Hashable

import torch


def bucket(count: int) -> int:
    """The batch size that `count` is padded to, so that a few graphs serve every size."""
    grain = 1 if count <= 8 else 16 if count <= 64 else 32
    return -(-count // grain) * grain


class Graphs:
    """All graphs share one pool of scratch memory, so their results must land outside it."""

    def __init__(self) -> None:
        self._pool = torch.cuda.graph_pool_handle()
        self._graphs: dict[Hashable, torch.cuda.CUDAGraph] = {}
        self._seen: set[Hashable] = set()

    def run(self, key: Hashable, work: Callable[[], None]) -> None:
        """Do `work`, which must launch the same kernels on the same memory whenever `key` recurs."""
        if key not in self._seen:  # loading a kernel is not allowed during a capture
            work()
            self._seen.add(key)
            return
        if key not in self._graphs:
            graph = torch.cuda.CUDAGraph()
            # `torch.cuda.graph` would first wait for the device and empty the allocator's cache.
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                work()
            finally:
                graph.capture_end()
            self._graphs[key] = graph
        self._graphs[key].replay()
