"""A stream's language, which is detected again at each update until it is beyond doubt."""

import copy

from whisper_gpu.engine import Engine, Window
from whisper_gpu.options import Options

from ..language import LanguageVotes, check_languages, detect_in_window, given_language, likeliest
from ..speech.excerpt import Excerpt
from . import thresholds


class LiveLanguage:
    def __init__(self, engine: Engine, options: Options) -> None:
        check_languages(engine, options)
        self.code = given_language(engine, options)
        self.is_known = self.code is not None
        self._options = options
        self._may_change = options.multilingual and not self.is_known
        self._votes = LanguageVotes()  # of the speech that no later window will hold
        self._seconds = 0.0  # of that speech

    async def detect(self, window: Window, excerpt: Excerpt, *, is_final: bool) -> str:
        """`window` holds the excerpt. Unless it `is_final`, later windows will hold it again."""
        if self.code and self.is_known:
            return self.code
        detection = await detect_in_window(window, self._options)
        votes = copy.deepcopy(self._votes)
        votes.add(excerpt, detection)
        probabilities = detection if self._may_change else votes.probabilities()
        self.code = likeliest(probabilities)
        seconds = self._seconds + excerpt.speech_seconds()
        is_sure = probabilities[self.code] >= thresholds.SURE_LANGUAGE
        needed = thresholds.EVIDENCE_WHEN_SURE if is_sure else thresholds.EVIDENCE
        self.is_known = seconds >= needed
        if self.is_known or is_final:
            self._votes, self._seconds = votes, seconds
        return self.code

    def note_pause(self) -> None:
        if self._may_change:
            self.is_known, self._seconds = False, 0.0

    def overall(self) -> tuple[str | None, float | None]:
        """The whole stream's language, and its probability if it was detected."""
        if not (probabilities := self._votes.probabilities()):
            return self.code, None
        return likeliest(probabilities), max(probabilities.values())
