"""A request's fields, and the options that they stand for."""

from collections.abc import Iterable
from typing import Any

from whisper_gpu.arguments import TEXT, Kind, declared, several
from whisper_gpu.errors import OptionError
from whisper_gpu.options import Options
from whisper_gpu.server.refusals import Refusal
from whisper_gpu.server.settings import Settings
from whisper_gpu.suggestions import meant_name
from whisper_gpu.text.pairs import split_pair

_PAIR = Kind("OLD => NEW", "old => new", convert=split_pair)
_MOST_NAMED = 8  # unknown fields in a warning, which must fit a header


class Fields:
    """Hands out checked values by name. An empty value, as an HTML form sends, counts as none."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self.asked: dict[str, Kind] = {}  # a field that may be repeated ends in []
        self._values: dict[str, list[str]] = {}
        self.add(pairs)

    def add(self, pairs: Iterable[tuple[str, str]]) -> None:
        for name, value in pairs:
            if value:
                self._values.setdefault(name.removesuffix("[]"), []).append(value)

    def every(self, name: str, kind: Kind) -> list[Any]:
        self.asked[f"{name}[]"] = several(kind)
        return self._take(name, kind)

    def one(self, name: str, kind: Kind, default: Any = None) -> Any:
        self.asked[name] = kind
        first, *others = self._take(name, kind) or [default]
        if any(other != first for other in others):
            raise invalid(name, f"{name} has more than one value: give it once")
        return first

    def options(self, declaring: type, route: str) -> dict[str, Any]:
        """The values given for those of a dataclass's options that are fields of this route."""
        given = {}
        for name, option in declared(declaring).items():
            if not option.server or route not in option.routes:
                continue
            if option.server.endswith("[]") and option.kind.item:
                given[name] = self.every(option.server.removesuffix("[]"), option.kind.item) or None
            else:
                given[name] = self.one(option.server, option.kind)
        return {name: value for name, value in given.items() if value is not None}

    def refuse_the_rest(self) -> None:
        for name in self._values:
            message = f"unknown field {name!r:.80}: {self._guess(name) or 'leave it out'}"
            raise Refusal(400, "unknown_parameter", message, name)

    def warn_of_the_rest(self) -> list[str]:
        """A warning, if there are any. Clients send fields that are meant for other servers."""
        named = [
            f"{name!a:.40} ({guess})" if (guess := self._guess(name)) else f"{name!a:.40}"
            for name in list(self._values)[:_MOST_NAMED]
        ]
        if len(self._values) > len(named):
            named.append(f"and {len(self._values) - len(named)} more")
        return [f"unknown fields were ignored: {', '.join(named)}"] if named else []

    def _take(self, name: str, kind: Kind) -> list[Any]:
        try:
            return [kind.check(name, kind.read(name, text)) for text in self._values.pop(name, ())]
        except OptionError as error:
            raise invalid(name, str(error)) from error

    def _guess(self, name: str) -> str | None:
        meant = meant_name(name, [asked.removesuffix("[]") for asked in self.asked])
        return meant and f"did you mean {meant}?"


def invalid(name: str, message: str) -> Refusal:
    return Refusal(400, "invalid_value", message, name)


def read_options(fields: Fields, route: str, settings: Settings) -> dict[str, Any]:
    """The keyword arguments that an upload or a live stream asks for, and our defaults."""
    options: dict[str, Any] = {"beam_size": settings.beam_size} | fields.options(Options, route)
    if settings.language and "allowed_languages" not in options:
        options.setdefault("language", settings.language)
    # These two are passed on only as lists. As text, either option may name a file on this machine.
    if terms := fields.every("hotwords", TEXT):
        options["hotwords"] = [*options.get("hotwords", ()), *terms]
    if pairs := fields.every("replace", _PAIR):
        options["replace"] = pairs
    return options
