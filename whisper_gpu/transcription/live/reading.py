"""One decoding of the tape.

The decoder is given the final words and goes on from them. It therefore takes only a few steps,
and cannot contradict them, so two texts never have to be merged.
"""

import codecs
import dataclasses
from bisect import bisect_left
from dataclasses import dataclass
from itertools import accumulate, pairwise

from whisper_gpu.engine import Alignment, Engine, Window
from whisper_gpu.options import Options
from whisper_gpu.results import Segment, timed_words
from whisper_gpu.tokenizer import Tokenizer
from whisper_gpu.transcription.decoding import TIMESTAMP_SECONDS, Decoder, text_tokens
from whisper_gpu.transcription.excerpt import CHUNK_SECONDS
from whisper_gpu.transcription.live.tape import Tape
from whisper_gpu.transcription.phrasing import trim_to_speech
from whisper_gpu.transcription.plain import covers_speech
from whisper_gpu.transcription.safeguards import CLEAR_SPEECH
from whisper_gpu.transcription.segments import make_segments
from whisper_gpu.transcription.splices import move_to_recording
from whisper_gpu.transcription.words import fit_segments_to_words, time_words


@dataclass(frozen=True)
class Reading:
    words: list[Segment]  # those after the context, one in each, on the stream's clock
    is_sound: bool  # they cover the speech, and are no loop


class Reader:
    def __init__(self, engine: Engine, options: Options) -> None:
        self._tokenizer, self._options = engine.tokenizer, options
        self._decoder = Decoder(engine, options)
        self.max_width = self._decoder.max_width

    async def read(self, window: Window, tape: Tape, language: str) -> Reading:
        """`window` holds the tape's audio."""
        tokenizer, decoder, audio = self._tokenizer, self._decoder, tape.audio
        said = [token for word in tape.context for token in word.tokens]
        attempt = await decoder.resume(window, language, said, audio.seek)
        if (
            not attempt
            or attempt.hypothesis.ending != "end_of_text"
            or decoder.is_repetitive(attempt)
            or (decoder.is_silence(attempt) and audio.speech_seconds() < CLEAR_SPEECH)
        ):
            return Reading([], is_sound=False)
        text = text_tokens(tokenizer, attempt.hypothesis.tokens)
        if not tokenizer.to_bytes(text).strip():
            return Reading([], covers_speech(tokenizer, tape.pending, [], []))

        sot_sequence = tokenizer.sot_sequence(language, self._options.task)
        whole = await window.align(sot_sequence, said + text, audio.n_frames)
        alignment = Alignment(whole.starts[len(said) :], whole.probabilities[len(said) :])
        start = tape.n_settled * CHUNK_SECONDS
        [segment] = make_segments(tokenizer, attempt, audio.seek, [(start, audio.duration, text)])
        await time_words(
            window,
            tokenizer,
            [segment],
            self._options,
            language=language,
            n_frames=audio.n_frames,
            last_speech=start,
            alignment=alignment,
        )
        trim_to_speech(audio, timed_words(segment))
        words = single_words(tokenizer, segment)
        move_to_recording(audio, words)
        times = [max(frame * TIMESTAMP_SECONDS - start, 0) for frame in alignment.starts]
        is_translation = self._options.task == "translate"  # its alignment shows nothing
        return Reading(words, is_translation or covers_speech(tokenizer, tape.pending, text, times))


def single_words(tokenizer: Tokenizer, segment: Segment) -> list[Segment]:
    """A segment for each word, with its own tokens."""
    tokens, words = text_tokens(tokenizer, segment.tokens), timed_words(segment)
    if not words:
        return []
    utf8 = codecs.getincrementaldecoder("utf-8")("ignore")
    written = list(accumulate(len(utf8.decode(piece)) for piece in tokenizer.pieces(tokens)))
    ends = accumulate(len(word.word) for word in words[:-1])
    cuts = [0, *(bisect_left(written, end) + 1 for end in ends), len(tokens)]
    parts = [
        dataclasses.replace(segment, text=word.word, tokens=tokens[first:stop], words=[word])
        for word, (first, stop) in zip(words, pairwise(cuts), strict=True)
    ]
    fit_segments_to_words(parts)
    return parts
