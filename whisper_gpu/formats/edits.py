"""Finds the corrections in a saved transcript, which holds its text up to three times.

The copies are the segments' `text`, their `words`, and the top-level `text`. When they differ,
nothing marks which was edited. But a window's `compression_ratio` was computed from its text as
first written, so it serves as a checksum: the copy that no longer gives it holds the correction.
Where that does not decide, the segments' text is used, and a warning quotes what was passed over.
"""

from collections import defaultdict
from itertools import accumulate, pairwise
from typing import NamedTuple

from whisper_gpu.formats.comparing import bare, changes, terms
from whisper_gpu.formats.text import clock, joined_text, letters, milliseconds, one_line
from whisper_gpu.formats.timing import is_retimed
from whisper_gpu.results import Segment, TranscriptData, compression_ratio
from whisper_gpu.text.scripts import UNSPACED

_MOST_QUOTED = 3  # differences in one message


class _Copies(NamedTuple):
    """One segment's text, as each place has it."""

    segment: Segment
    own: str
    words: str
    top: str


_PLACES = {"words": "the words", "top": "the top-level text"}


def apply_edits(transcript: TranscriptData) -> None:
    """Put corrections into the segments' text, and add a note or a warning for each kind."""
    segments = transcript.segments
    if not segments and transcript.text.strip():
        transcript.warnings.append("the top-level text is not used, since there are no segments")
        return
    windows = defaultdict[tuple[object, ...], list[_Copies]](list)
    for segment, top in zip(segments, _divided(transcript.text, segments), strict=True):
        copies = _Copies(segment, segment.text, _from_words(segment), top)
        windows[segment.channel, segment.seek, segment.compression_ratio].append(copies)

    taken, passed_over = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for window in windows.values():
        original = _original_place(window)
        for place in _PLACES:
            if _joined(window, place).split() == _joined(window, "own").split():
                continue
            for copies in window:
                segment, text = copies.segment, getattr(copies, place)
                if _same(text, segment.text) or _is_out_of_date(copies, place, original):
                    continue
                difference = _difference(segment, text)
                if original and _may_replace(copies, place, original):
                    segment.text = text
                    taken[place].append(difference)
                else:
                    passed_over[place].append(difference)

    if not _same(transcript.text, joined_text(segments)):
        transcript.text = joined_text(segments)
    for place, differences in taken.items():
        transcript.notes.append(f"corrected from {_PLACES[place]}: {_listed(differences)}")
    for place, differences in passed_over.items():
        transcript.warnings.append(
            f"not used from {_PLACES[place]}: {_listed(differences)}. "
            "If that is a correction, make it in the segment's text"
        )
    if moved := [_time(segment) for segment in segments if is_retimed(segment)]:
        transcript.notes.append(
            f"words were moved to fit the start and end of their segment, at {_listed(moved)}"
        )


def _from_words(segment: Segment) -> str:
    words = [word.word for word in segment.words or ()]
    if not words or letters("".join(words)).strip() == letters(segment.text).strip():
        return segment.text
    if UNSPACED.search(segment.text):
        return "".join(words)
    # A word that was typed again often lacks its leading space.
    return "".join(" " + word if word[:1].isalnum() else word for word in words)


def _divided(text: str, segments: list[Segment]) -> list[str]:
    """The part of the top-level text that stands for each segment."""
    own = [segment.text for segment in segments]
    if _same(text, "".join(own)) or _same(text, " ".join(own)) or text == joined_text(segments):
        return own
    by_segment = [terms(part.rstrip()) for part in own]
    old, new = [term.strip() for part in by_segment for term in part], terms(text.rstrip())
    places: list[int] = []  # for each old term, the new one that stands at its place
    shift = 0
    for taken, put in changes(old, [term.strip() for term in new]):
        places += range(len(places) + shift, taken.start + shift)
        places += (min(put.start + n, put.stop) for n in range(taken.stop - taken.start))
        shift = put.stop - taken.stop
    places += range(len(places) + shift, len(new) + 1)
    cuts = [0, *(places[n_terms] for n_terms in accumulate(map(len, by_segment)))]
    return ["".join(new[first:stop]) for first, stop in pairwise(cuts)]


def _joined(window: list[_Copies], place: str) -> str:
    return "".join(getattr(copies, place) for copies in window).strip()


def _original_place(window: list[_Copies]) -> str | None:
    """Where the window's text is still what the model wrote, if the checksum can tell."""
    places = {_joined(window, place): place for place in ("top", "words", "own")}
    if len(places) == 1:
        return "own"
    fitting = []
    for text, place in places.items():
        if compression_ratio(text) == window[0].segment.compression_ratio != 0:
            fitting.append(place)
    return fitting[0] if len(fitting) == 1 else None


def _is_out_of_date(copies: _Copies, place: str, original: str | None) -> bool:
    """Whether a copy differs only because the segment's text was corrected."""
    if original is None:
        return _same(copies.words, copies.top)
    return _same(getattr(copies, place), getattr(copies, original))


def _may_replace(copies: _Copies, place: str, original: str) -> bool:
    """Not if editing the list of segments would leave such a copy too.

    Splitting or deleting a segment leaves a copy with more words at an end, and joining two leaves
    `words` with fewer.
    """
    own, corrected = _bare_terms(copies.own), _bare_terms(getattr(copies, place))
    has_more = own != corrected and own in corrected
    has_fewer = own != corrected and corrected in own and place == "words"
    is_left_over = has_more or has_fewer or not corrected.strip()
    return _same(copies.own, getattr(copies, original)) and not is_left_over


def _bare_terms(text: str) -> str:
    """Without case or marks, and each between spaces, so that `in` finds only whole terms."""
    return " ".join(["", *filter(None, map(bare, terms(text))), ""])


def _same(one: str, other: str) -> bool:
    return one.split() == other.split()


def _difference(segment: Segment, text: str) -> str:
    old, new = terms(segment.text.strip()), terms(text.strip())
    edits = changes([term.strip() for term in old], [term.strip() for term in new])
    taken = slice(edits[0][0].start, edits[-1][0].stop) if edits else slice(None)
    put = slice(edits[0][1].start, edits[-1][1].stop) if edits else slice(None)
    return f"{_quoted(new[put])} for {_quoted(old[taken])} at {_time(segment)}"


def _quoted(parts: list[str]) -> str:
    text = one_line("".join(parts))
    return f'"{text[:60]}{"…" if text[60:] else ""}"' if text else "nothing"


def _time(segment: Segment) -> str:
    return clock(milliseconds(segment.start))


def _listed(items: list[str]) -> str:
    more = f" and {len(items) - _MOST_QUOTED} more" if items[_MOST_QUOTED:] else ""
    return ", ".join(items[:_MOST_QUOTED]) + more
