"""Noticing a change of language in a recording whose one language was detected.

Told the wrong language, the model translates fluently, and nothing in its scores shows that. So
each open window is asked for its language, which costs one step of the decoder. Only a window in
doubt is divided into utterances, which costs an encoding for each.
"""

import asyncio
from collections.abc import Callable
from itertools import groupby

from whisper_gpu.engine import Engine, Window
from whisper_gpu.languages import LANGUAGES
from whisper_gpu.options import Options

from . import language as languages
from . import thresholds
from .speech.excerpt import Excerpt

_Span = tuple[float, float, str]  # start, end and language


class LanguageInDoubtError(Exception):
    """Closes a window before it is decoded, so that its slot is free for its utterances."""


class LanguageWatch:
    def __init__(
        self, engine: Engine, options: Options, settle: Callable[[languages.Probabilities], str]
    ) -> None:
        """`settle` is told the recording's probabilities once, and gives its language."""
        self._engine, self._options, self._settle = engine, options, settle
        self._language = ""
        self._voters: list[Excerpt] = []
        self._votes: dict[int, languages.Probabilities] = {}  # by each voter's `seek`
        self._is_settled = asyncio.Event()
        self._usual: languages.Probabilities = {}  # the least that each got in the first windows
        self._changes: list[_Span] = []
        self._doubts: list[_Span] = []

    def expect(self, voters: list[Excerpt]) -> int:
        """These first windows will each `vote`, which settles the language. Returns their count."""
        self._voters = voters
        return len(voters)

    async def vote(self, excerpt: Excerpt, window: Window) -> str:
        """The window's own language. It cannot wait for the others, which may need its slot."""
        self._votes[excerpt.seek] = await languages.detect_in_window(window, self._options)
        if len(self._votes) == len(self._voters):
            votes = [self._votes[voter.seek] for voter in self._voters]
            self._language = self._settle(languages.mean_detection(self._voters, votes))
            self._usual = {code: min(each[code] for each in votes) for code in votes[0]}
            self._voters = []
            self._is_settled.set()
        return languages.likeliest(self._votes[excerpt.seek])

    async def settled(self) -> None:
        """Wait for the votes that are still expected."""
        if self._voters:
            await self._is_settled.wait()

    async def upholds(self, voter: Excerpt) -> bool:
        """Once all have voted: whether `confirm` would give this one the language of its vote."""
        await self.settled()
        vote = self._votes[voter.seek]
        is_in_doubt = self._is_in_doubt(voter, vote, thresholds.LEAST_SPEECH)
        return languages.likeliest(vote) == self._language and not is_in_doubt

    async def confirm(self, excerpt: Excerpt, window: Window) -> str:
        """The recording's language, unless it is in doubt. A recording's only window settles it."""
        detection = await languages.detect_in_window(window, self._options)
        # In a recording's only window, a second language needs speech beside that of the first.
        needed = thresholds.LEAST_SPEECH if self._language else 3 * thresholds.LEAST_SPEECH
        self._language = self._language or self._settle(detection)
        if self._is_in_doubt(excerpt, detection, needed):
            raise LanguageInDoubtError
        return self._language

    def _is_in_doubt(
        self, excerpt: Excerpt, detection: languages.Probabilities, needed: float
    ) -> bool:
        """Only a window with the `needed` seconds of speech can be in doubt."""
        has_trace = excerpt.speech_seconds() >= needed and any(
            p >= thresholds.TRACE and code != self._language and p >= self._doubted_from(code)
            for code, p in detection.items()
        )
        if has_trace and languages.likeliest(detection) == self._language:
            # A single utterance would only be given the same detection again.
            return len(languages.utterance_bounds(excerpt)) > 2
        return has_trace

    def _doubted_from(self, code: str) -> float:
        """The probability for another language that puts a window in doubt, if it is a trace."""
        unusual = thresholds.ABOVE_USUAL * self._usual.get(code, 0)
        return min(unusual, thresholds.SURE)

    async def split(self, excerpt: Excerpt) -> list[tuple[Excerpt, str]]:
        """The excerpt's stretches, each in the recording's language unless another is sure."""
        found = await languages.find_stretches(self._engine, excerpt, self._options)
        chosen = []
        for stretch, code, probabilities in found:
            if code == self._language or stretch.speech_seconds() < thresholds.LEAST_SPEECH:
                code = self._language
            elif probabilities[code] >= thresholds.SURE:
                self._changes.append((stretch.start, stretch.end, code))
            else:
                if probabilities[self._language] < thresholds.RULED_OUT:
                    self._doubts.append((stretch.start, stretch.end, code))
                code = self._language
            chosen.append((stretch, code))
        return [
            (sum((stretch for stretch, _ in group), Excerpt.empty()), code)
            for code, group in groupby(chosen, key=lambda pair: pair[1])
        ]

    def notes(self) -> list[str]:
        return [
            f"the speech from {start:.1f} s to {end:.1f} s was taken for {LANGUAGES[code]}"
            for start, end, code in _passages(self._changes)
        ]

    def warnings(self) -> list[str]:
        return [
            f"the speech from {start:.1f} s to {end:.1f} s may be {LANGUAGES[code]}, but was taken "
            f"for {LANGUAGES[self._language]}: if so, use --multilingual"
            for start, end, code in _passages(self._doubts)
        ]


def _passages(spans: list[_Span]) -> list[_Span]:
    passages: list[_Span] = []
    for start, end, code in sorted(spans):
        is_near = passages and start - passages[-1][1] < thresholds.ONE_PASSAGE
        if is_near and passages[-1][2] == code:
            start = passages.pop()[0]
        passages.append((start, end, code))
    return passages
