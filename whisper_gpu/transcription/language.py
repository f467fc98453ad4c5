"""Which language is spoken: in a whole recording, or in each stretch of it."""

import functools
from collections.abc import Sequence
from itertools import groupby, pairwise

import numpy as np

from whisper_gpu.engine import Engine, Window
from whisper_gpu.errors import OptionError
from whisper_gpu.options import Options
from whisper_gpu.transcription.excerpt import Excerpt, n_chunks, runs
from whisper_gpu.transcription.speech import window_mel
from whisper_gpu.transcription.tasks import together

Probabilities = dict[str, float]

DETECTION_WINDOWS = 3
URGENT = -1  # the priority of a window that other work is waiting for

_UTTERANCE_PAUSE = n_chunks(0.25)  # the shortest pause at which the language may change
_SHORTEST_UTTERANCE = 1.5  # seconds of speech
_FULL_EVIDENCE = 4.0  # seconds of speech; a verdict on less counts for less
_SWITCH_COST = 2.5  # nats, so that one doubtful utterance does not change the language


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
    verdicts = await together(_detect(engine, excerpt, options) for excerpt in excerpts)
    tally = Tally()
    for excerpt, verdict in zip(excerpts, verdicts, strict=True):
        tally.add(excerpt, verdict)
    return tally.probabilities()


class Tally:
    """The mean of several verdicts, each weighted by the speech that it rests on."""

    def __init__(self) -> None:
        self._totals: Probabilities = {}

    def add(self, excerpt: Excerpt, verdict: Probabilities) -> None:
        weight = excerpt.speech_seconds() + 0.01  # without vad_filter there may be none
        for code, probability in verdict.items():
            self._totals[code] = self._totals.get(code, 0.0) + weight * probability

    def probabilities(self) -> Probabilities:
        return _normalised(self._totals)


async def split_by_language(
    engine: Engine, excerpt: Excerpt, options: Options, tally: Tally
) -> list[tuple[Excerpt, str]]:
    """Detect in each utterance, and join neighbours that share a language."""
    bounds = _utterance_bounds(excerpt)
    utterances = [excerpt[first:stop] for first, stop in pairwise(bounds)]
    verdicts = await together(_detect(engine, utterance, options) for utterance in utterances)
    for utterance, verdict in zip(utterances, verdicts, strict=True):
        tally.add(utterance, verdict)
    languages = steadiest_path(verdicts, [utterance.speech_seconds() for utterance in utterances])
    stretches, first = [], 0
    for language, group in groupby(languages):
        stop = first + len(list(group))
        stretches.append((excerpt[bounds[first] : bounds[stop]], language))
        first = stop
    return stretches


def steadiest_path(verdicts: Sequence[Probabilities], seconds: Sequence[float]) -> list[str]:
    """The likeliest language of each utterance when every change has a cost (Viterbi)."""
    codes = list(verdicts[0])
    evidence = np.log([[verdict[code] + 1e-30 for code in codes] for verdict in verdicts])
    evidence *= np.clip(np.array(seconds) / _FULL_EVIDENCE, 0.01, 1)[:, None]
    scores = evidence.copy()  # of the best path that ends in each language
    for i in range(1, len(scores)):
        scores[i] += np.maximum(scores[i - 1], scores[i - 1].max() - _SWITCH_COST)
    path = [int(scores[-1].argmax())]
    for earlier in scores[-2::-1]:
        stays = earlier[path[-1]] >= earlier.max() - _SWITCH_COST
        path.append(path[-1] if stays else int(earlier.argmax()))
    return [codes[index] for index in reversed(path)]


def _utterance_bounds(excerpt: Excerpt) -> list[int]:
    """Cuts at the longest pauses first, wherever enough speech is left on both sides."""
    pauses = [(stop - start, (start + stop) // 2) for start, stop in runs(~excerpt.speaking)]
    bounds = [0, len(excerpt)]
    for length, middle in sorted(pauses, reverse=True):
        place = int(np.searchsorted(bounds, middle))
        if length >= _UTTERANCE_PAUSE and place > 0:
            sides = excerpt[bounds[place - 1] : middle], excerpt[middle : bounds[place]]
            if min(side.speech_seconds() for side in sides) >= _SHORTEST_UTTERANCE:
                bounds.insert(place, middle)
    return bounds


async def _detect(engine: Engine, excerpt: Excerpt, options: Options) -> Probabilities:
    mel = functools.partial(window_mel, engine, excerpt)
    async with engine.window(mel, max_width=1, priority=URGENT) as window:
        return await detect_in_window(window, options)


def _normalised(weights: Probabilities) -> Probabilities:
    total = sum(weights.values())
    return {code: weight / total for code, weight in weights.items()}
