"""argparse, taught openai-whisper's way of writing flags and a few kinder ones."""

import argparse
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

from whisper_gpu import __version__
from whisper_gpu.errors import OptionError
from whisper_gpu.suggestions import meant_name

T = TypeVar("T")

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def boolean(text: str) -> bool:
    if text.lower() not in _TRUTH:
        raise argparse.ArgumentTypeError(f"cannot be {text!r}: give True or False")
    return _TRUTH[text.lower()]


def _converter(convert: Callable[[str], T], wanted: str) -> Callable[[str], T]:
    def read(text: str) -> T:
        try:
            return convert(text)
        except ValueError:
            raise argparse.ArgumentTypeError(f"cannot be {text!r}: give {wanted}") from None

    return read


whole = _converter(int, "a whole number")
number = _converter(float, "a number")


def one_of(choices: Sequence[str]) -> Callable[[str], str]:
    return _converter(lambda text: choices[choices.index(text.lower())], " or ".join(choices))


def or_none(read: Callable[[str], T]) -> Callable[[str], T | None]:
    return lambda text: None if text.lower() == "none" else read(text)


class Section:
    """A titled group of flags. Those not given stay unset, so the library's defaults apply."""

    def __init__(self, parser: argparse.ArgumentParser, title: str) -> None:
        self._group = parser.add_argument_group(title)

    def add(
        self, names: str, read: Callable[[str], Any], metavar: str, help: str, **more: Any
    ) -> None:
        more.setdefault("default", argparse.SUPPRESS)
        self._group.add_argument(*names.split(), type=read, metavar=metavar, help=help, **more)

    def switch(self, names: str, help: str, **more: Any) -> None:
        self.add(names, boolean, "True|False", help, nargs="?", const=True, **more)


class Parser(argparse.ArgumentParser):
    """Takes files and flags in any order, and hyphens in place of underscores."""

    def __init__(self, prog: str, files: str = "", files_help: str = "", **text: Any) -> None:
        """`files` names the files in the usage line. Without it, the command takes none."""
        usage = f"{prog} {files}... [options]" if files else f"{prog} [options]"
        super().__init__(prog, usage, formatter_class=argparse.RawDescriptionHelpFormatter, **text)
        self._takes_files, self._noun = bool(files), "model" if files == "MODEL" else "file"
        if files:
            self.add_argument("files", nargs="*", metavar=files, help=files_help)
        self.add_argument("--version", action="version", version=f"whisper-gpu {__version__}")
        self.add_argument("--debug", action="store_true", help="show tracebacks")

    def error(self, message: str) -> NoReturn:
        raise OptionError(f"{message.removeprefix('argument ')} (see {self.prog} --help)")

    def read(self, words: Sequence[str]) -> argparse.Namespace:
        flags, files, rest = [], [], deque(words)
        while rest:
            word = rest.popleft()
            if word == "--":
                break
            if word.startswith("-") and word != "-":
                flags.append(self._with_value(word, rest))
            else:
                files.append(word)
        arguments = self.parse_args(flags)
        arguments.files = [*files, *rest]
        if self._takes_files and not arguments.files:
            self.error(f"no {self._noun} given")
        if arguments.files and not self._takes_files:
            self.error(f"{arguments.files[0]} is not an option, and this command takes no files")
        return arguments

    def _with_value(self, word: str, rest: deque[str]) -> str:
        """A flag as `--name=value`, with the next word as its value if it is one."""
        if word.startswith("--"):
            name, equals, value = word.partition("=")
            name = "--" + name[2:].replace("-", "_")
        else:
            name, equals, value = word[:2], "=" if word[2:] else "", word[2:].removeprefix("=")
        action = self._find(name)
        if not equals and rest and action.nargs != 0:
            is_switch = action.type is boolean
            if rest[0].lower() in _TRUTH if is_switch else not self._is_flag(rest[0]):
                equals, value = "=", rest.popleft()
        return max(action.option_strings, key=len) + equals + value

    def _is_flag(self, word: str) -> bool:
        """Other words with one hyphen are values, such as `-1`."""
        return word.startswith("--") or any(word in each.option_strings for each in self._actions)

    def _find(self, name: str) -> argparse.Action:
        """The flag with this name or, as argparse allows, the only one that starts with it."""
        known = {flag: action for action in self._actions for flag in action.option_strings}
        longer = [name] if name in known else [flag for flag in known if flag.startswith(name)]
        if len({known[flag].dest for flag in longer}) == 1:
            return known[longer[0]]
        meant = meant_name(name, known) or " or ".join(longer)
        hint = f": did you mean {meant}?" if meant else ""
        self.error(f"unknown option {name}{hint}")
