"""Copies between host and device that leave the device's queue running."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor


class Transfers:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        # One waiter is enough, since copies on one stream end in order.
        self._waiter = ThreadPoolExecutor(1, thread_name_prefix="whisper-gpu-transfers")

    def upload(self, data: np.ndarray | Tensor, into: Tensor | None = None) -> Tensor:
        tensor = torch.as_tensor(data)
        is_cuda = self.device.type == "cuda"
        if is_cuda and not tensor.is_pinned():  # a copy from other memory may wait for kernels
            pinned = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True)
            np.copyto(pinned.numpy(), tensor.numpy())  # torch's own copy would wake a thread pool
            tensor = pinned
        if into is None:
            return tensor.to(self.device, non_blocking=is_cuda)
        return into.copy_(tensor, non_blocking=is_cuda)

    def fetch(self, tensor: Tensor) -> asyncio.Future[np.ndarray]:
        """Queue the copy now, so that it sees nothing that is queued later."""
        loop = asyncio.get_running_loop()
        if self.device.type != "cuda":
            fetched = loop.create_future()
            fetched.set_result(tensor.to("cpu", copy=True).numpy())
            return fetched
        host = tensor.to("cpu", non_blocking=True)
        copied = torch.cuda.Event()
        copied.record()

        def wait() -> np.ndarray:
            copied.synchronize()
            return host.numpy()

        return loop.run_in_executor(self._waiter, wait)

    def close(self) -> None:
        self._waiter.shutdown()
