"""A stream's language, which is detected again at each update until it is beyond doubt."""

import copy

from whisper_gpu.engine import Engine, Window
from whisper_gpu.options import Options
from whisper_gpu.transcription.excerpt import Excerpt
from whisper_gpu.transcription.language import (
    Tally,
    check_languages,
    detect_in_window,
    given_language,
    likeliest,
)

_SURE = 0.9  # a probability
# Seconds of speech that decide the language, with such a probability and without.
_EVIDENCE_WHEN_SURE = 2.0
_EVIDENCE = 8.0


class LanguageWatch:
    def __init__(self, engine: Engine, options: Options) -> None:
        check_languages(engine, options)
        self.code = given_language(engine, options)
        self.is_known = self.code is not None
        self._options = options
        self._may_change = options.multilingual and not self.is_known
        self._tally = Tally()  # of the speech that will not be heard again
        self._seconds = 0.0  # of that speech

    async def detect(self, window: Window, excerpt: Excerpt, *, is_final: bool) -> str:
        """`window` holds the excerpt, which a later one includes unless it `is_final`."""
        if self.code and self.is_known:
            return self.code
        verdict = await detect_in_window(window, self._options)
        tally = copy.deepcopy(self._tally)
        tally.add(excerpt, verdict)
        probabilities = verdict if self._may_change else tally.probabilities()
        self.code = likeliest(probabilities)
        seconds = self._seconds + excerpt.speech_seconds()
        is_sure = probabilities[self.code] >= _SURE
        self.is_known = seconds >= (_EVIDENCE_WHEN_SURE if is_sure else _EVIDENCE)
        if self.is_known or is_final:
            self._tally, self._seconds = tally, seconds
        return self.code

    def note_pause(self) -> None:
        if self._may_change:
            self.is_known, self._seconds = False, 0.0

    def overall(self) -> tuple[str | None, float | None]:
        """The whole stream's language, and its probability if it was detected."""
        if not (probabilities := self._tally.probabilities()):
            return self.code, None
        return likeliest(probabilities), max(probabilities.values())
