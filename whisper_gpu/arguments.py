"""How an option is declared as a dataclass's field, and how a caller's value for it is checked."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

from whisper_gpu.errors import OptionError
from whisper_gpu.suggestions import meant_name

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_DEFAULT: Any = object()


@dataclass(frozen=True)
class Kind:
    """The values that an option takes."""

    metavar: str  # stands for the value in a flag's help
    wanted: str  # ends a refusal, after "give"
    accepts: Callable[[Any], bool] = lambda value: True
    convert: Callable[[Any], Any] = lambda value: value  # an accepted value to its checked form
    from_text: Callable[[str], Any] = str  # as a flag or a request gives it
    item: "Kind | None" = None  # of a list, which may also be one item, or text with commas
    keeps_text: bool = False  # text is a value as it stands, even "None" or one with commas

    def check(self, name: str, value: Any) -> Any:
        if self.item and not (self.keeps_text and isinstance(value, str | os.PathLike)):
            if isinstance(value, str):
                parts = [part.strip() for part in value.split(",")]
                value = [self.item.read(name, part, self.wanted) for part in parts if part]
            items = value if isinstance(value, Iterable) else [value]
            value = tuple(self.item.check(name, item) for item in items)
        if not self.accepts(value):
            raise OptionError(f"{name} cannot be {value!r:.80}: give {self.wanted}")
        return self.convert(value)

    def read(self, name: str, text: str, wanted: str = "") -> Any:
        try:
            return self.from_text(text)
        except (LookupError, ValueError):
            message = f"{name} cannot be {text!r:.80}: give {wanted or self.wanted}"
            raise OptionError(message) from None


@dataclass(frozen=True)
class Option:
    """All that Python, the command and the server know of an option, beside its default."""

    kind: Kind
    help: str = ""
    section: str | None = None  # of the command's help; without one, the option has no flag
    none: Any = _DEFAULT  # what None stands for
    server: str | None = None  # the request's field, if it has one; one that ends in [] may repeat
    routes: tuple[str, ...] = ("upload", "live")  # that take this field
    item_flag: str | None = (
        None  # in place of the option's own flag: it gives one item, and repeats
    )


def section(title: str | None) -> Callable[..., Any]:
    """A function that declares an option, given its default and the arguments of `Option`."""

    def declare(default: Any, kind: Kind, help: str = "", **more: Any) -> Any:
        return field(default=default, metadata={"option": Option(kind, help, title, **more)})

    return declare


def declared(options: type) -> dict[str, Option]:
    return {each.name: each.metadata["option"] for each in fields(options) if each.metadata}


def checked(known: Mapping[str, Option], given: Mapping[str, Any], noun: str) -> dict[str, Any]:
    """The values in their checked form, without those that ask for the default."""
    values = {}
    for name, value in given.items():
        if name not in known:
            meant = meant_name(str(name), known)
            remedy = f"did you mean {meant!r}?" if meant else f"use {', '.join(known)}"
            raise OptionError(f"unknown {noun} {name!r}: {remedy}")
        values[name] = known[name].none if value is None else known[name].kind.check(name, value)
    return {name: value for name, value in values.items() if value is not _DEFAULT}


def number(low: float = -math.inf, high: float = math.inf, metavar: str = "X") -> Kind:
    return _bounded(metavar, "a number", Real, float, low, high)


def whole(low: float = -math.inf, high: float = math.inf) -> Kind:
    return _bounded("N", "a whole number", Integral, int, low, high)


def _bounded(metavar: str, wanted: str, kind: type, to: type, low: float, high: float) -> Kind:
    if math.isfinite(low):
        wanted += f" from {low} to {high}" if math.isfinite(high) else f" of at least {low}"

    def accepts(value: Any) -> bool:
        is_number = isinstance(value, kind) and not isinstance(value, bool)
        return is_number and low <= value <= high

    return Kind(metavar, wanted, accepts, to, to)


def choice(*choices: str) -> Kind:
    return Kind("|".join(choices), " or ".join(choices), lambda value: value in choices)


def several(item: Kind, wanted: str = "numbers separated by commas", **more: Any) -> Kind:
    return Kind("LIST", wanted, item=item, **more)


TEXT = Kind("TEXT", "text", lambda value: isinstance(value, str), keeps_text=True)
SWITCH = Kind(
    "True|False",
    "True or False",
    lambda value: isinstance(value, bool),
    from_text=lambda text: _TRUTH[text.lower()],
)
