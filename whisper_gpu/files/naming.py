"""Names for outputs that replace neither each other nor an input, and are the same in every run."""

import functools
import hashlib
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from whisper_gpu.errors import OptionError
from whisper_gpu.files.finding import STDIN
from whisper_gpu.languages import LANGUAGES
from whisper_gpu.options import Options

_FIELD = re.compile(r"\{(stem|ext|language|task|model)\}")
_UNDETERMINED = "und"  # ISO 639's code, for a recording with no speech
_MAX_NAME_BYTES = 255


@dataclass(frozen=True)
class NamePattern:
    """What `--output_name` makes of a stem, in a run with these options and this model."""

    text: str = "{stem}"
    options: Options = Options()  # noqa: RUF009 (it is frozen)
    model: str = ""

    def __post_init__(self) -> None:
        if not self.text or re.search(r"[{}]", _FIELD.sub("", self.text)):
            raise OptionError(
                f"output_name cannot be {self.text!r}: its fields are "
                "{stem}, {ext}, {language}, {task} and {model}"
            )
        if os.path.basename(self.text) != self.text:
            raise OptionError(f"output_name cannot be {self.text!r}: give the folder with -o")

    @functools.cached_property
    def languages(self) -> Sequence[str]:
        """All that `{language}` may become. It is the text's, which is what players look for."""
        if "{language}" not in self.text:
            return [""]
        if known := "en" if self.options.task == "translate" else self.options.language:
            return [known]
        return [*(self.options.allowed_languages or LANGUAGES), _UNDETERMINED]

    def name(self, source: str, stem: str, language: str | None) -> str:
        """The name of a transcript's files, without their ending."""
        code = self.languages[0] if len(self.languages) == 1 else language or _UNDETERMINED
        return code.join(self._around_language(source, stem))

    def possible_names(self, source: str, stem: str) -> list[str]:
        """What `name` may give, before the language is known."""
        parts = self._around_language(source, stem)
        return [code.join(parts) for code in self.languages]

    @functools.cached_property
    def _template(self) -> str:
        """The text for `str.format`, with what is the same for every input filled in."""
        model = os.path.basename(os.path.normpath(self.model)).replace("{", "{{").replace("}", "}}")
        fixed = {"language": "\0", "task": self.options.task, "model": model}
        return _FIELD.sub(lambda field: fixed.get(field[1], field[0]), self.text)

    def _around_language(self, source: str, stem: str) -> list[str]:
        ending = os.path.splitext(source)[1][1:] if "{ext}" in self.text else ""
        return self._template.format(stem=stem, ext=ending).split("\0")


def own_stem(source: str) -> str:
    """As `Path.stem`, which is slow for a large archive."""
    name = "stdin" if source == STDIN else os.path.basename(source)
    start, _, ending = name.rpartition(".")
    return start if start and ending else name


def file_name(name: str, ending: str, place: int = 0) -> str:
    """talk.txt, or a spare name for when that is taken: talk.whisper-gpu.txt, and then numbered."""
    if not place:
        return f"{name}.{ending}"
    tail = f".whisper-gpu{f'-{place}' if place > 1 else ''}.{ending}"
    return _shortened(name, lambda start: len(os.fsencode(start + tail)) <= _MAX_NAME_BYTES) + tail


def output_stems(
    inputs: Sequence[str],
    folder: str | os.PathLike[str],
    endings: Sequence[str],
    pattern: NamePattern | None = None,
    subfolders: Mapping[str, str] | None = None,
    also_read: Iterable[str] = (),
) -> dict[str, str]:
    """The shortest stem for each input that makes no output replace another, or a file being read.

    An input's files go to `os.path.join(folder, subfolders[input])`. Give every input, even those
    already done or missing: leaving one out can change the stems of the others.
    """
    pattern, subfolders = pattern or NamePattern(), subfolders or {}
    place = functools.cache(os.path.realpath)
    home = functools.cache(lambda subfolder: place(os.path.join(folder, subfolder)))
    homes = {file: home(subfolders.get(file, "")) for file in inputs}
    taken: dict[str, set[str]] = {}  # by folder, the names whose outputs would replace an input
    for path in _with_link_targets([*inputs, *also_read]):
        name, _, ending = _folded(os.path.basename(path)).rpartition(".")
        if ending in endings:
            taken.setdefault(place(os.path.dirname(path)), set()).add(name)

    stems: dict[str, str] = {}
    claims: dict[str, str] = {}  # each input's output path, without its ending
    attempts: Counter[str] = Counter()
    numbers = {file: number for number, file in enumerate(inputs, 1)}
    longest_ending = "." + max(endings, key=len)

    def would_replace_input(file: str) -> bool:
        names = pattern.possible_names(file, stems[file]) if homes[file] in taken else ()
        return any(_folded(name) in taken[homes[file]] for name in names)

    clashing = list(inputs)
    while clashing:
        for file in clashing:
            stem = _candidate_stem(file, numbers[file], attempts[file])
            stems[file] = _fitted(stem, file, pattern, longest_ending)
            claims[file] = _folded(f"{homes[file]}/{pattern.name(file, stems[file], None)}")
            attempts[file] += 1
        uses = Counter(claims.values())
        replacing = set(filter(would_replace_input, clashing))
        clashing = [file for file in inputs if uses[claims[file]] > 1 or file in replacing]
        if clashing and "{stem}" not in pattern.text:
            raise OptionError(
                f"with output_name {pattern.text!r}, the output of {clashing[0]} would replace "
                "another output or an input: put {stem} in it"
            )
    return stems


def _with_link_targets(paths: Iterable[str]) -> Iterator[str]:
    for path in paths:
        yield path
        if os.path.islink(path):
            yield os.path.realpath(path)


def _candidate_stem(file: str, number: int, attempt: int) -> str:
    """For talks/a.mp3: a, a.mp3, talks_a.mp3 and so on up the folders, then numbered."""
    if attempt == 0:
        return own_stem(file)
    parts = ("stdin",) if file == STDIN else PurePath(os.path.abspath(file)).parts[1:]
    if attempt <= len(parts):
        return "_".join(parts[-attempt:])
    return f"{os.path.basename(file)}.{number + attempt - len(parts) - 1}"


def _fitted(stem: str, file: str, pattern: NamePattern, ending: str) -> str:
    """The stem, shortened where a file system would refuse the name."""

    def fits(stem: str) -> bool:
        return len(os.fsencode(pattern.name(file, stem, None) + ending)) <= _MAX_NAME_BYTES

    # An input with a longer name lies on a file system that counts characters, not bytes.
    if fits(stem) or len(os.fsencode(os.path.basename(file))) > _MAX_NAME_BYTES:
        return stem
    return _shortened(stem, fits)


def _shortened(stem: str, fits: Callable[[str], bool]) -> str:
    """The stem or, if it does not fit, its start and a digest of it."""
    if fits(stem):
        return stem
    mark = "~" + hashlib.sha256(os.fsencode(stem)).hexdigest()[:8]
    for length in reversed(range(len(stem))):
        if fits(stem[:length] + mark):
            return stem[:length] + mark
    raise OptionError(f"output_name makes names of over {_MAX_NAME_BYTES} bytes: shorten it")


def _folded(name: str) -> str:
    """The same for names that a file system of macOS or Windows would not tell apart."""
    return unicodedata.normalize("NFC", name).casefold()
