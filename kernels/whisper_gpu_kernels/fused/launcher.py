"""Launching kernels on one GPU, or only compiling them."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch
import triton
from torch import Tensor

from ..target import Target

MAX_SPLIT_TILES = 4096  # output tiles in one launch whose work is split between programs


class Launcher:
    def __init__(self, target: Target, device: torch.device) -> None:
        self.target = target
        self.device = device
        self._compiled: list[Any] | None = None

    @cached_property
    def arrivals(self) -> Tensor:
        """Counters for `common.arrives_last`, which leaves them at zero."""
        return torch.zeros(MAX_SPLIT_TILES, dtype=torch.int32, device=self.device)

    def launch(self, kernel: Any, grid: tuple[int, ...], *arguments: Any, **constants: Any) -> None:
        """A kernel that takes OVERLAP starts early if the GPU allows: see `common.await_inputs`."""
        if "OVERLAP" in kernel.arg_names:
            constants["OVERLAP"] = constants["launch_pdl"] = self.target.overlaps_launches
        constants["enable_fp_fusion"] = True  # Triton 3.9 warns that it will stop being the default
        if self._compiled is None:
            kernel[grid](*arguments, **constants)
        else:
            self._compiled.append(kernel.run(*arguments, grid=grid, warmup=True, **constants))

    @contextmanager
    def compiling(self) -> Iterator[list[Any]]:
        """Compile what is launched inside, on all cores, and run none of it.

        On leaving, the list holds the compiled kernels.
        """
        compiled: list[Any] = []
        self._compiled = compiled
        try:
            with ThreadPoolExecutor(os.cpu_count()) as pool, triton.AsyncCompileMode(pool):
                yield compiled
        finally:
            self._compiled = None
        compiled[:] = set(map(finished, compiled))


def finished(kernel: Any) -> Any:
    """Wait for a kernel that may still be compiling."""
    return kernel.result() if hasattr(kernel, "result") else kernel
