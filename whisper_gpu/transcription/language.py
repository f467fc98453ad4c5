"""Which language is spoken: in a whole recording, or in each stretch of it."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from whisper_gpu.engine import Engine, Window
from whisper_gpu.errors import OptionError
from whisper_gpu.options import Options

from . import thresholds
from .speech.excerpt import Excerpt, n_chunks, runs
from .speech.finder import open_window
from .tasks import URGENT, together

Probabilities = dict[str, float]

DETECTION_WINDOWS = 3  # windows of speech, so that an opening in another language is outvoted


def check_languages(engine: Engine, options: Options) -> None:
    """Refuse what this model cannot do."""
    if not engine.tokenizer.is_multilingual:
        others = {options.language, *options.allowed_languages} - {None, "en"}
        if others or options.multilingual or options.task == "translate":
            raise OptionError(
                f"{engine.name} only transcribes English: for other languages or translation, "
                "choose a multilingual model"
            )
        return
    for code in (options.language, *options.allowed_languages):
        if code is not None and code not in engine.tokenizer.languages:
            raise OptionError(f"{engine.name} does not know the language {code!r}: use large-v3")


def given_language(engine: Engine, options: Options) -> str | None:
    """The language, if the model or the options leave nothing to detect."""
    if not engine.tokenizer.is_multilingual:
        return "en"
    if len(set(options.allowed_languages)) == 1:
        return options.allowed_languages[0]
    return options.language


def likeliest(probabilities: Probabilities) -> str:
    return max(probabilities, key=probabilities.__getitem__)


async def detect_in_window(window: Window, options: Options) -> Probabilities:
    probabilities = await window.language_probs()
    if not options.allowed_languages:
        return probabilities
    return _normalised({code: probabilities[code] + 1e-30 for code in options.allowed_languages})


async def detect_in_excerpts(
    engine: Engine, excerpts: Sequence[Excerpt], options: Options
) -> Probabilities:
    return mean_detection(excerpts, await detect_each(engine, excerpts, options))


def mean_detection(
    excerpts: Sequence[Excerpt], detections: Sequence[Probabilities]
) -> Probabilities:
    votes = LanguageVotes()
    for excerpt, detection in zip(excerpts, detections, strict=True):
        votes.add(excerpt, detection)
    return votes.probabilities()


class LanguageVotes:
    """The mean of several detections, each weighted by the seconds of speech that it heard."""

    def __init__(self) -> None:
        self._totals: Probabilities = {}

    def add(self, excerpt: Excerpt, detection: Probabilities) -> None:
        weight = excerpt.speech_seconds() + 0.01  # without vad_filter there may be none
        for code, probability in detection.items():
            self._totals[code] = self._totals.get(code, 0.0) + weight * probability

    def probabilities(self) -> Probabilities:
        return _normalised(self._totals)


class Stretch(NamedTuple):
    excerpt: Excerpt
    language: str
    probabilities: Probabilities


async def find_stretches(
    engine: Engine, excerpt: Excerpt, options: Options, priority: int = URGENT
) -> list[Stretch]:
    """Detect the language of each utterance, and join the neighbours that share one."""
    bounds = utterance_bounds(excerpt)
    utterances = [excerpt[first:stop] for first, stop in pairwise(bounds)]
    detections = await detect_each(engine, utterances, options, priority)
    languages = smooth_languages(detections, [each.speech_seconds() for each in utterances])
    stretches, first = [], 0
    for language, group in groupby(languages):
        stop = first + len(list(group))
        mean = mean_detection(utterances[first:stop], detections[first:stop])
        stretches.append(Stretch(excerpt[bounds[first] : bounds[stop]], language, mean))
        first = stop
    return stretches


async def split_by_language(
    engine: Engine, excerpt: Excerpt, options: Options, votes: LanguageVotes, priority: int
) -> list[tuple[Excerpt, str]]:
    """The same for `multilingual`, where each stretch has a vote on the recording's language.

    Every window comes here, so each keeps its `priority`, or other callers would wait for them all.
    """
    stretches = await find_stretches(engine, excerpt, options, priority)
    for stretch in stretches:
        votes.add(stretch.excerpt, stretch.probabilities)
    return [(stretch.excerpt, stretch.language) for stretch in stretches]


def smooth_languages(detections: Sequence[Probabilities], seconds: Sequence[float]) -> list[str]:
    """The likeliest language of each utterance when every change has a cost (Viterbi)."""
    codes = list(detections[0])
    evidence = np.log([[each[code] + 1e-30 for code in codes] for each in detections])
    evidence *= np.clip(np.array(seconds) / thresholds.FULL_EVIDENCE, 0.01, 1)[:, None]
    scores = evidence.copy()  # of the best path that ends in each language
    for i in range(1, len(scores)):
        scores[i] += np.maximum(scores[i - 1], scores[i - 1].max() - thresholds.SWITCH_COST)
    path = [int(scores[-1].argmax())]
    for earlier in scores[-2::-1]:
        stays = earlier[path[-1]] >= earlier.max() - thresholds.SWITCH_COST
        path.append(path[-1] if stays else int(earlier.argmax()))
    return [codes[index] for index in reversed(path)]


def utterance_bounds(excerpt: Excerpt) -> list[int]:
    """The chunks between utterances. The longest pauses are taken first."""
    pauses = [(stop - start, (start + stop) // 2) for start, stop in runs(~excerpt.speaking)]
    bounds = [0, len(excerpt)]
    for length, middle in sorted(pauses, reverse=True):
        place = int(np.searchsorted(bounds, middle))
        if length >= n_chunks(thresholds.UTTERANCE_PAUSE) and place > 0:
            sides = excerpt[bounds[place - 1] : middle], excerpt[middle : bounds[place]]
            if min(side.speech_seconds() for side in sides) >= thresholds.SHORTEST_UTTERANCE:
                bounds.insert(place, middle)
    return bounds


async def detect_each(
    engine: Engine, excerpts: Sequence[Excerpt], options: Options, priority: int = URGENT
) -> list[Probabilities]:
    async def detect(excerpt: Excerpt) -> Probabilities:
        async with open_window(engine, excerpt, 1, priority) as window:
            return await detect_in_window(window, options)

    return await together(map(detect, excerpts))


def _normalised(weights: Probabilities) -> Probabilities:
    total = sum(weights.values())
    return {code: weight / total for code, weight in weights.items()}
