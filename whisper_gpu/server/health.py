"""Notices that the device has failed. CUDA then refuses all work until the process ends."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from whisper_gpu.errors import DeviceError
from whisper_gpu.server.models import Models
from whisper_gpu.server.refusals import Refusal

_INTERVAL = 10  # seconds between checks, while no request fails


class Health:
    def __init__(self, models: Models) -> None:
        self.failure: DeviceError | None = None
        self._models, self._is_in_doubt = models, asyncio.Event()
        # Not the loop's pool, where a check would queue behind requests and hold up the exit.
        self._thread = ThreadPoolExecutor(1, "whisper-gpu-health")

    def doubt(self) -> None:
        """A request has failed through no fault of its own, so check at once."""
        self._is_in_doubt.set()

    def require(self) -> None:
        if self.failure:
            message = "the server's device has failed, and it is stopping: try again shortly"
            raise Refusal(503, "device_failed", message)

    async def watch(self) -> None:
        """Returns once the device has failed."""
        try:
            while True:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._is_in_doubt.wait(), _INTERVAL)
                self._is_in_doubt.clear()
                for served in self._models.all:
                    if served.model:
                        await asyncio.wrap_future(self._thread.submit(served.model.check))
        except DeviceError as error:
            self.failure = error
