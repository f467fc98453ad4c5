"""The caller's text, opened and cut into words that together spell it character for character."""

import os
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from anyascii import anyascii

from whisper_gpu.errors import OptionError, TranscriptError
from whisper_gpu.formats import reading
from whisper_gpu.formats.subtitles.reading import ENDINGS
from whisper_gpu.formats.text import with_newlines
from whisper_gpu.languages import LANGUAGES
from whisper_gpu.results import Segment, Word
from whisper_gpu.text.scripts import UNSPACED, unbreakable_pieces
from whisper_gpu.text.sentences import ends_sentence
from whisper_gpu.transcript import Transcript

MAX_LENGTH = 10_000_000  # characters, which take about 200 hours to say
_FILE_NAME = re.compile(rf"[^\n]*\.(?:txt|md|json|{'|'.join(ENDINGS)})", re.IGNORECASE)
_JSON = re.compile(r'\s*(?:\[\s*)?\{\s*"')
_NOT_SPOKEN = re.compile(r"[^a-z0-9]+")
_DIGITS = str.maketrans({digit: 4 * digit for digit in "0123456789"})
_ENDS_PHRASE, _OPENS_PHRASE = tuple(":)]\uff1a\uff09】"), tuple("([\uff08【")
STAMP = re.compile(r"\d+(?::\d\d)+(?:[.,]\d+)?")  # as transcripts have before each turn
_LEADING_STAMP = re.compile(rf"(?:\s*\n\s*)?{STAMP.pattern}")
_EMPHASIS = "*_\\"  # Markdown's, which may stand around a name or a stamp


@dataclass(frozen=True)
class Script:
    transcript: Transcript  # plain text is one segment, without times
    is_plain: bool = False

    @property
    def channels(self) -> list[int | None]:
        return list(dict.fromkeys(segment.channel for segment in self.transcript.segments))

    @property
    def language(self) -> str | None:
        """The one that a transcript names, if all of it is in that language of Whisper's."""
        code = self.transcript.language
        is_only = all(segment.language in (None, code) for segment in self.transcript.segments)
        return code if is_only and code in LANGUAGES else None

    @property
    def subtitle_format(self) -> str | None:
        file = self.transcript._subtitle_file
        return file and file.format


ScriptSource = str | os.PathLike[str] | Transcript | Script


@dataclass(slots=True)
class ScriptWord:
    """A word with the space before it and the marks around it, and what is found out about it.

    Heard words take this form too, as a script that already has its times.
    """

    text: str
    key: str  # its letters, as `spoken_letters` gives them
    opens_sentence: bool  # or a line that is not merely wrapped
    opens_phrase: bool  # also a wrapped line, and what follows a name's colon or stands in brackets
    start: float = 0.0
    end: float = 0.0
    probability: float = 0.0
    speaker: str | None = None
    is_matched: bool = False  # it was heard much as it is written
    is_spoken: bool = False  # it has a time in the speech


def open_script(source: ScriptSource) -> Script:
    """A str is the text itself, unless it is one line that ends as a text file's name does."""
    if isinstance(source, Script):
        return source
    if isinstance(source, Transcript):
        script = Script(source)
    elif isinstance(source, str) and not _FILE_NAME.fullmatch(source):
        script = _parsed(source.removeprefix("\ufeff"), "")
    elif isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if path.is_file() and path.stat().st_size > 50 * MAX_LENGTH:  # JSON is mostly not text
            raise TranscriptError("it is too large to be a script: give the audio first")
        script = _parsed(with_newlines(reading.read_text(path)), path.suffix)
    else:
        raise OptionError(f"text cannot be {source!r:.80}: give text, a path or a Transcript")

    texts = [segment.text for segment in script.transcript.segments]
    if sum(map(len, texts)) > MAX_LENGTH:
        raise TranscriptError(f"the text has over {MAX_LENGTH:,} characters: split it")
    if not any(character.isalnum() for text in texts for character in text):
        raise TranscriptError("the text has no words: give what is said in the recording")
    return script


def _parsed(text: str, suffix: str) -> Script:
    if "\0" in text or text.startswith(("%PDF", r"{\rtf")):
        raise TranscriptError("it is not plain text, JSON or subtitles: save it as UTF-8 text")
    if subtitles := reading.from_subtitles(Transcript, text, suffix):
        return Script(subtitles)
    if suffix.lower() == ".json" or _JSON.match(text):
        # What went wrong in the run that wrote it says nothing about this one.
        return Script(reading.from_json(Transcript, text, with_saved_warnings=False))
    reading.check_decoded(text)
    whole = Segment(start=0, end=0, text=text)
    return Script(Transcript(text=text, segments=[whole], language=None), is_plain=True)


def heard_words(words: Iterable[Word]) -> list[ScriptWord]:
    heard: list[ScriptWord] = []
    for word in words:
        if key := spoken_letters(text := word.word):
            sentence, phrase = _openings(heard[-1].text, text, None) if heard else (True, True)
            times = word.start, word.end, word.probability
            heard.append(ScriptWord(text, key, sentence, phrase, *times, speaker=word.speaker))
    return heard


def spoken_letters(text: str) -> str:
    """The text in Latin letters and digits, without case, marks or spaces.

    Spellings then agree across scripts: simplified and traditional Chinese, characters that sound
    alike, hiragana and katakana, Cyrillic and Latin Serbian. A digit is written four times, as it
    takes about as long to say as four letters.
    """
    if (word := text.lstrip()).isascii() and word.isalpha():  # as most words are
        return word.lower()
    if not text.isascii():
        text = anyascii("".join(c for c in text if unicodedata.category(c)[0] in "LMN"))
    return _NOT_SPOKEN.sub("", text.lower()).translate(_DIGITS)


def split_words(text: str, language: str | None) -> list[ScriptWord]:
    """A piece with nothing to say, such as a dash, joins the word beside it on its line."""
    words: list[ScriptWord] = []
    waiting = ""
    for piece in _pieces(text):
        if key := spoken_letters(piece):
            piece, waiting = waiting + piece, ""
            opens = _openings(words[-1].text, piece, language) if words else (True, True)
            words.append(ScriptWord(piece, key, *opens))
        elif waiting or not words or "\n" in piece or _is_opening(piece):
            waiting += piece
        else:
            words[-1].text += piece
    if words:
        words[-1].text += waiting
    return words


def _pieces(text: str) -> list[str]:
    pieces = []
    for space, word in re.findall(r"(\s*+)(\S*)", text):
        parts = [word]
        if UNSPACED.search(word):
            parts = [part for part, _ in unbreakable_pieces(word)]
        pieces += [space + parts[0], *parts[1:]]
    return pieces


def _is_opening(piece: str) -> bool:
    return bool(piece) and unicodedata.category(piece[-1]) in ("Ps", "Pi")


def _openings(before: str, text: str, language: str | None) -> tuple[bool, bool]:
    """Whether the word opens a sentence, and whether it opens a phrase."""
    word, n_breaks = text.lstrip(), text.count("\n")
    if not n_breaks and before[-1].isalnum() and word[0].isalnum():
        return False, ":" in before and bool(_LEADING_STAMP.fullmatch(before))
    before = before.strip().strip(_EMPHASIS)  # a title is known only without its line break
    is_sentence = n_breaks > word[0].islower() or ends_sentence(before, word, language)
    is_bracketed = word.lstrip(_EMPHASIS).startswith(_OPENS_PHRASE)
    is_phrase = bool(n_breaks) or before.endswith(_ENDS_PHRASE) or is_bracketed
    return is_sentence, is_sentence or is_phrase
