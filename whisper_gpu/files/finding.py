"""From files, folders and `@lists` to the recordings that they stand for."""

import mimetypes
import os
import re
import stat
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Self

from whisper_gpu.errors import OptionError
from whisper_gpu.formats import EVERY_FORMAT

STDIN = "-"

RECORDING_ENDINGS = frozenset({
    "3g2", "3ga", "3gp", "3gpp", "aac", "ac3", "adts", "aif", "aifc", "aiff", "alac", "amr", "ape",
    "asf", "au", "avi", "awb", "bwf", "caf", "divx", "dsf", "dss", "dts", "dv", "eac3", "f4a",
    "f4v", "flac", "flv", "gsm", "m2t", "m2ts", "m4a", "m4b", "m4r", "m4v", "mka", "mkv", "mov",
    "mp1", "mp2", "mp3", "mp4", "mpc", "mpeg", "mpg", "mpga", "mts", "mxf", "oga", "ogg", "ogm",
    "ogv", "oma", "opus", "qcp", "qt", "qta", "ra", "rf64", "rm", "rmvb", "shn", "snd", "sph",
    "spx", "ts", "tta", "vob", "voc", "w64", "wav", "wave", "weba", "webm", "wma", "wmv", "wtv",
    "wv",
})  # fmt: skip
_MEDIA_TYPES = mimetypes.MimeTypes().types_map[True]  # Python's own, not the machine's


@dataclass
class Inputs:
    """What a search found, in the order given and then by name."""

    # Each recording's path, and where it lay within the folder that was searched, if any.
    subfolders: dict[str, str] = field(default_factory=dict)
    also_read: list[str] = field(default_factory=list)  # lists of inputs, and files of options
    failures: list[tuple[str, str]] = field(default_factory=list)  # a path and the cause
    notes: list[tuple[str, str]] = field(default_factory=list)  # a path and a remark
    _seen: set[str] = field(default_factory=set, repr=False)

    @classmethod
    def as_given(cls, paths: Iterable[str]) -> Self:
        found = cls()
        for path in paths:
            found.add(path)
        return found

    def add(self, path: str, subfolder: str = "") -> None:
        if (full := path if path == STDIN else os.path.abspath(path)) in self._seen:
            self.notes.append((path, "given twice, and done once"))
        else:
            self._seen.add(full)
            self.subfolders[path] = subfolder


def find_inputs(words: Iterable[str], holds_audio: Callable[[str], bool]) -> Inputs:
    """`holds_audio` judges the files in folders whose ending is missing or unknown."""
    found = Inputs()
    for word in words:
        paths = [word]
        if word.startswith("@") and not os.path.lexists(word):  # a recording may be @channel.mp3
            paths = _open_list(os.path.expanduser(word[1:]), found)
        for path in paths:
            if path != STDIN and os.path.isdir(path):
                _search(path, found, holds_audio)
            else:
                found.add(path)
    return found


def is_recording(path: str) -> bool:
    """Whether a path within a searched folder is named as audio or video, and is not hidden."""
    return _ending(path) in RECORDING_ENDINGS and not any(map(_is_hidden, PurePath(path).parts))


def read_list(data: bytes, name: str) -> list[str]:
    """The paths in a list file, one a line, without the spaces or quotes around them."""
    remedy = "save it as UTF-8, with a path on each line"
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise OptionError(f"the list {name} is not UTF-8 at line {line}: {remedy}") from error
    if "\0" in text:
        raise OptionError(f"the list {name} holds zero bytes, as UTF-16 does: {remedy}")
    # Lists that were joined keep their marks, and Windows copies paths in quotes.
    lines = (line.strip(" \t\ufeff") for line in re.split("[\r\n]", text))
    paths = (re.sub('^"(.*)"$', r"\1", line) for line in lines)
    return [os.fsdecode(path.encode()) for path in paths if path]  # as the locale spells files


def _open_list(name: str, found: Inputs) -> list[str]:
    try:
        paths = read_list(Path(name).read_bytes(), name)
    except OSError as error:
        raise OptionError(f"cannot read the list {name}: {error.strerror}") from error
    found.also_read.append(name)
    if not paths:
        found.failures.append((name, "the list is empty: put a path on each line"))
    return paths


def _is_hidden(name: str) -> bool:
    return name.startswith(".")  # which covers the `._a.wav` that macOS leaves beside `a.wav`


def _ending(path: str) -> str:
    """In lower case. The end of `2024.05.01` or `Dr. Smith` is no ending."""
    ending = os.path.splitext(path)[1][1:].lower()
    return ending if ending.isalnum() and not ending.isdigit() else ""


def _is_unknown(ending: str) -> bool:
    """Whether only the content can tell, as for `call.dat` or `memo.m4a.bak`."""
    kind = _MEDIA_TYPES.get(f".{ending}", "audio/")
    return ending not in EVERY_FORMAT and kind.startswith(("audio/", "video/"))


def _search(root: str, found: Inputs, holds_audio: Callable[[str], bool]) -> None:
    n_failures, n_recordings, others = len(found.failures), 0, []
    for subfolder, entry in _walk(root, found):
        ending = _ending(entry.name)
        if ending in RECORDING_ENDINGS and (cause := _why_not_a_file(entry.path)):
            found.failures.append((entry.path, cause))
        elif ending in RECORDING_ENDINGS or (
            _is_unknown(ending) and os.path.isfile(entry) and holds_audio(entry.path)
        ):
            n_recordings += 1
            found.add(entry.path, subfolder)
        elif ending not in EVERY_FORMAT:
            others.append(entry.name)
    if others:
        examples = list({_ending(name): name for name in others}.values())[:5]
        remark = f"passed over {len(others)} not named as audio or video: {', '.join(examples)}"
        found.notes.append((root, remark + (" and so on" if len(others) > len(examples) else "")))
    if not n_recordings and len(found.failures) == n_failures:
        found.failures.append((root, "no audio or video in this folder: check the path"))


def _why_not_a_file(path: str) -> str | None:
    try:
        mode = os.stat(path).st_mode
    except OSError as error:
        return (
            f"cannot follow this link: {error.strerror}" if os.path.islink(path) else error.strerror
        )
    return None if stat.S_ISREG(mode) else "it is a pipe or a device, which could wait for ever"


def _walk(root: str, found: Inputs) -> Iterable[tuple[str, os.DirEntry[str]]]:
    """Every visible file with its subfolder. Each folder is entered once, whatever links to it."""
    top = Path(os.path.realpath(root))
    entered = set(top.parents)  # a link up the tree would bring in the root's neighbours
    waiting = deque([(root, "")])
    while waiting:
        folder, subfolder = waiting.pop()
        if (real := Path(os.path.realpath(folder))) in entered:
            found.notes.append((folder, "not followed, as it links to or above a searched folder"))
            continue
        entered.add(real)
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            found.failures.append((folder, f"cannot search this folder: {error.strerror}"))
            continue
        children = []
        for entry in entries:
            if _is_hidden(entry.name):
                continue
            if entry.is_dir(follow_symlinks=False):
                children.append((entry.path, os.path.join(subfolder, entry.name)))
            elif entry.is_symlink() and os.path.isdir(entry):
                # Last, so that a folder goes by its own name if it can.
                waiting.appendleft((entry.path, os.path.join(subfolder, entry.name)))
            else:
                yield subfolder, entry
        waiting.extend(reversed(children))
