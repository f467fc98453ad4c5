"""The models that the operator listed: their names, and loading and unloading them."""

import asyncio
import logging
import re
import time
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from whisper_gpu.api import Model
from whisper_gpu.errors import DeviceError, ModelError
from whisper_gpu.model.checkpoints.official import original_repository
from whisper_gpu.options import Task, asking_for_speakers
from whisper_gpu.server.refusals import Refusal
from whisper_gpu.server.settings import Settings

ALIAS = "whisper-1"
# OpenAI's and Azure's names, which all stand for the default model.
_ALIASES = re.compile(
    r"whisper(-1)?|gpt-(4o-(mini-)?)?transcribe(-diarize)?(-\d{4}-\d\d-\d\d)?", re.ASCII
)

_log = logging.getLogger("whisper_gpu")


class ServedModel:
    """Loading and unloading take a thread, since neither may stall other requests."""

    def __init__(self, name: str, load: Callable[[], Model], model: Model | None = None) -> None:
        self.name = name
        self.model = model  # None until it is first asked for
        self._load = load
        # The tasks, with or without speaker labels, that can start without loading anything.
        self._ready: set[tuple[Task, bool]] = {("transcribe", False)} if model else set()
        self._changing = asyncio.Lock()
        # Not the loop's pool, whose end waits for a download or for a device that hangs.
        self._thread = ThreadPoolExecutor(1, "whisper-gpu-loading")
        self._n_users, self._last_use = 0, time.monotonic()

    @property
    def is_loaded(self) -> bool:
        return bool(self._ready)

    @asynccontextmanager
    async def use(self, options: Mapping[str, Any]) -> AsyncIterator[Model]:
        """The model, ready for a call with these options. It stays loaded within the block."""
        need = options.get("task", "transcribe"), bool(asking_for_speakers(options))
        self._n_users += 1
        try:
            if need not in self._ready:
                async with self._changing:
                    if need not in self._ready:
                        await asyncio.wrap_future(self._thread.submit(self._prepare, *need))
                        self._ready.add(need)
            assert self.model
            yield self.model
        finally:
            self._n_users -= 1
            self._last_use = time.monotonic()

    async def unload_if_idle(self, seconds: float) -> None:
        is_idle = not self._n_users and time.monotonic() - self._last_use >= seconds
        if self.model and self.is_loaded and is_idle:
            self._ready.clear()
            async with self._changing:
                await asyncio.wrap_future(self._thread.submit(self.model.unload))
            _log.info("unloaded %s", self.name)

    def _prepare(self, task: Task, diarize: bool) -> None:
        try:
            self.model = self.model or self._load()
            self.model.prepare()  # first, so that it counts as loaded if the task is refused
            self._ready.add(("transcribe", False))
            self.model.prepare(task, diarize=diarize)
        except (ModelError, DeviceError) as error:
            _log.warning("%s", error)  # it may name the server's folders
            message = f"the server cannot load what {self.name} needs: its log has the cause"
            raise Refusal(503, "model_unavailable", message, "model") from error


class Models:
    """A request only ever chooses among these. Its text never reaches a loader."""

    def __init__(self, default: Model, settings: Settings, load: Callable[[str], Model]) -> None:
        self.default = ServedModel(default.name, partial(load, default.name), default)
        self._by_weights = {_weights_of(default.name): self.default}
        for name in settings.models:
            self._by_weights.setdefault(_weights_of(name), ServedModel(name, partial(load, name)))
        self.all = list(self._by_weights.values())
        self.names = tuple(dict.fromkeys([default.name, ALIAS, *(m.name for m in self.all)]))

    def find(self, name: str) -> ServedModel:
        if served := self._by_weights.get(_weights_of(name)):
            return served
        if _ALIASES.fullmatch(name):
            return self.default
        message = f"the model {name!r:.80} is not served here: give {' or '.join(self.names)}"
        raise Refusal(404, "model_not_found", message, "model")


def _weights_of(name: str) -> str:
    """The same for `turbo`, `large-v3-turbo` and their hub ids, with or without the owner."""
    return original_repository(name) or original_repository(name.removeprefix("whisper-")) or name
