"""Where a transcript came from: a recording's content, a model and options."""

import functools
import hashlib
import json
import os
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from whisper_gpu.files.store import Status, Store
from whisper_gpu.formats import Layout
from whisper_gpu.model.checkpoints.formats import MODEL_SUFFIXES
from whisper_gpu.model.checkpoints.official import REPOSITORIES
from whisper_gpu.options import Options
from whisper_gpu.results import TranscriptData

CHANGED = "it changed while it was transcribed, so it does not count as done"

_READ_BYTES = 1 << 20
_MODEL_SAMPLES, _SAMPLE_BYTES = 64, 4096  # of each file of weights
_CHANGE_NO_RESULT = ("subtitle_timing", "max_duration")
# float16 and float32 are left out. Like the device, the backend and the batch size, they change
# only rounding, and a run that moves from a GPU to a CPU should not start again.
_COARSE_TYPES = ("bfloat16", "int8")


class Origin(NamedTuple):
    # The recording. All three are None if it was a pipe, or changed during the work.
    size: int | None
    digest: str | None  # the SHA-256 of its bytes
    stamp: str | None  # spares reading them again
    model: str
    is_default_model: bool
    options: str  # a digest, since prompts can be private
    layout: str | None  # of the subtitles; None once `convert` has laid them out as the user likes
    has_warnings: bool


class Source:
    """A recording as it is at the moment that this is made."""

    def __init__(self, store: Store, path: str) -> None:
        self._store, self.path = store, path
        self._status = self._look()
        self.exists = self._status is not None
        self.size, self.modified, self.stamp, self.touched = self._status or Status(
            None, None, None
        )
        self.known_digest: str | None = None

    def is_unchanged(self) -> bool:
        return self._look() == self._status

    def digest(self) -> str | None:
        """None if it is no plain file, cannot be read, or has changed since that moment."""
        if self.known_digest is None and self.size is not None:
            try:
                digest = digest_of(self._store, self.path)
            except OSError:
                return None
            self.known_digest = digest if self.is_unchanged() else None
        return self.known_digest

    def _look(self) -> Status | None:
        try:
            return self._store.status(self.path)
        except (OSError, ValueError):  # transcribing it will say what is wrong
            return Status(None, None, None)

    def gave(self, origin: Origin) -> bool:
        """Whether it holds the bytes that a transcript came from. Only a new stamp costs a read."""
        if origin.digest is None or origin.size != self.size:
            return False
        return (self.stamp is not None and origin.stamp == self.stamp) or (
            origin.digest == self.digest()
        )


def digest_of(store: Store, path: str) -> str:
    digest = hashlib.sha256()
    with store.open(path) as file:
        while chunk := file.read(_READ_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


@dataclass(frozen=True)
class Recipe:
    """All that a run brings to a transcript."""

    model: str | None  # None is the default one
    options: str
    layout: str
    language: str | None = None  # that every transcript would have
    needs_record: bool = False  # version 0.1.0, which kept none, could not make such a transcript
    is_strict: bool = False  # a transcript with warnings is then not done
    # Gives the default model's name, where that can be known. It costs an import of torch.
    default_model: Callable[[], str] | None = None

    @classmethod
    def of(
        cls,
        model: str | None,
        compute_type: str | None,
        options: Options,
        layout: Layout,
        **more: Any,
    ) -> Self:
        model_identity.cache_clear()  # a model is looked at once in a run
        chosen = _chosen(asdict(options), asdict(Options()), _CHANGE_NO_RESULT)
        if options.known_speakers:
            chosen["known_speakers"] = [(each.name, each.digest) for each in options.known_speakers]
        if compute_type in _COARSE_TYPES:
            chosen["compute_type"] = compute_type
        chosen |= layout.chosen("transcripts to read")
        return cls(
            model and model_identity(model),
            _summary(chosen),
            _summary(layout.chosen("subtitles")),
            language=None if options.multilingual else options.language,
            needs_record=bool(options.replace) or options.diarize,
            **more,
        )

    def origin(self, transcript: TranscriptData, source: Source | None = None) -> Origin:
        digest = source.digest() if source else None
        return Origin(
            size=source.size if source and digest else None,
            digest=digest,
            stamp=source.stamp if source and digest else None,
            model=self.model or model_identity(transcript.model),
            is_default_model=self.model is None,
            options=self.options,
            layout=self.layout,
            has_warnings=bool(transcript.warnings),
        )

    def would_give(self, origin: Origin, is_subtitles: bool = False) -> bool:
        return (
            origin.options == self.options
            and not (is_subtitles and origin.layout not in (None, self.layout))
            and not (self.is_strict and origin.has_warnings)
            and self._has_model_of(origin)
        )

    def _has_model_of(self, origin: Origin) -> bool:
        if self.model is not None:
            return origin.model == self.model
        return origin.is_default_model or (
            self.default_model is not None and origin.model == model_identity(self.default_model())
        )


@functools.cache
def model_identity(name: str) -> str:
    """The same for all names of a model. One on disk goes by its weights, wherever they lie."""
    path = Path(os.path.expanduser(name))
    if name in REPOSITORIES or not (name and os.path.exists(path)):
        return REPOSITORIES.get(name, name)
    files = [path]
    if path.is_dir():  # a repository's folder in the Hugging Face cache has them under snapshots
        within = [*path.glob("*"), *path.glob("snapshots/*/*")]
        files = sorted(file for file in within if file.suffix in MODEL_SUFFIXES)
    try:
        return "weights " + _summary([_sample(file) for file in files])
    except OSError:  # loading it will say what is wrong
        return name


def _sample(path: Path) -> str:
    """Training changes weights throughout, so pieces of a file tell it from another."""
    size = path.stat().st_size
    digest = hashlib.sha256(b"%d" % size)
    with path.open("rb") as file:
        for number in range(_MODEL_SAMPLES):
            file.seek(size * number // _MODEL_SAMPLES)
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()


def _chosen(
    values: dict[str, Any], defaults: dict[str, Any], ignored: Collection[str] = ()
) -> dict[str, Any]:
    """What differs from the defaults, so that a release with a new option finds the work done."""
    return {
        name: _chosen(value, defaults[name]) if isinstance(defaults[name], dict) else value
        for name, value in values.items()
        if value != defaults[name] and name not in ignored
    }


def _summary(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
