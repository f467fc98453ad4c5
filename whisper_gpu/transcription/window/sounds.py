"""Text that the model made up for a sound that is not speech, such as a sneeze or a bark.

The large models never expect silence, and a made-up phrase is fluent once it has begun. But they
must guess at its first token. An uncommon word starts as unlikely, but it is plainly in some
language, which a sound is not. People mumble too, so the voice detector has to be in doubt as well.
"""

import regex

from whisper_gpu.text.scripts import UNSPACED

from ..speech.excerpt import Excerpt
from ..speech.thresholds import SURE_VOICE
from . import thresholds
from .attempts import WindowDecoder
from .faults import REPEATS, Attempt

# Where no spaces part the words, one is taken to have two Chinese characters or five letters.
_WORD = regex.compile(rf"\p{{Han}}{{1,2}}|(?:(?=\w){UNSPACED.pattern}){{1,5}}|\w+")
_DISTILLED_LAYERS = 2  # in the decoder; every one of OpenAI's models has more


async def is_invented(decoder: WindowDecoder, excerpt: Excerpt, attempt: Attempt) -> bool:
    tokenizer, options = decoder.plan.tokenizer, decoder.plan.options
    if not options.vad_filter or excerpt.voice.max() >= SURE_VOICE:
        return False
    if attempt.faults & REPEATS and excerpt.duration >= thresholds.SHORTEST_TO_HALVE:
        return False  # a loop hides what was said, so each half is judged by itself
    words = set(_WORD.findall(tokenizer.decode(attempt.text).casefold()))
    if not attempt.text or len(words) > thresholds.INVENTED_WORDS:
        return False
    start = tokenizer.sot_sequence(decoder.language, options.task)
    alignment = await decoder.window.align(start, attempt.text[:1], excerpt.n_frames)
    if alignment.probabilities[0] >= thresholds.GUESSED_TOKEN:
        return False
    is_distilled = decoder.plan.engine.config.n_text_layer <= _DISTILLED_LAYERS
    if is_distilled or not tokenizer.is_multilingual:  # it was trained on one language
        return True
    return max((await decoder.window.language_probs()).values()) < thresholds.CLEAR_LANGUAGE
