"""A scripted model that hears a known word at each known time, on a simulated clock."""

import asyncio
import functools

import numpy as np

from tests.transcription.material import clip
from tests.transcription.scripted import ScriptedEngine
from whisper_gpu.audio import SAMPLE_RATE
from whisper_gpu.audio.vad import CHUNK
from whisper_gpu.transcription.live import Captioner, Inbox, live_options

WORD = 0.4  # seconds


def speech(seconds):
    """Without a pause."""
    return np.resize(clip(1)[SAMPLE_RATE // 2 : -SAMPLE_RATE], round(seconds * SAMPLE_RATE))


@functools.cache
def _vocabulary(tokenizer):
    spellings = ((token, tokenizer.to_bytes([token])) for token in range(1000, 9000))
    return [t for t, text in spellings if len(text) > 5 and text[:1] == b" " and text[1:].isalpha()]


class Speaker:
    """`spans` are the times of speech. `mishear(speaker, tokens)` may change a live decoding."""

    def __init__(self, checkpoint, spans, mishear=None, detect=None, **options):
        self.starts = [t for start, end in spans for t in np.arange(start, end - WORD / 2, WORD)]
        self.tokens = _vocabulary(checkpoint.tokenizer)[: len(self.starts)]
        self.text = checkpoint.tokenizer.decode(self.tokens)
        self.engine = ScriptedEngine(checkpoint, self._decode, detect, self._align)
        options = options if detect else {"language": "en", **options}
        self.captioner = Captioner(self.engine, live_options(**options))
        self.buffer = self.captioner._buffer
        self.updates, self.longest_buffer = [], 0.0
        self.scores = {}  # of decodings without timestamps
        self._mishear, self._heard = mishear, None

    def play(self, audio, step=0.5):
        """A round every `step` seconds."""
        size = round(step * SAMPLE_RATE / CHUNK) * CHUNK

        async def rounds():
            for first in range(0, len(audio), size):
                block, last = audio[first : first + size], first + size >= len(audio)
                if update := await self.captioner.step(block, last=last):
                    self.updates.append(update)
                self.longest_buffer = max(self.longest_buffer, self.buffer.audio.duration)

        asyncio.run(rounds())
        return self.captioner.transcript()

    def catch_up(self, audio):
        """All of it is waiting at the start."""
        inbox = Inbox(SAMPLE_RATE, 1)
        inbox.feed(audio)
        inbox.end()
        return asyncio.run(self.captioner.run(inbox, 0.05, self.updates.append))

    def _decode(self, window, search):
        tokenizer, buffer = self.engine.tokenizer, self.buffer
        is_live = not search.suppress_blank  # else the pending audio has a window of its own
        self._heard = buffer.audio if is_live else buffer.pending[: round(window.seconds / 0.032)]
        start = buffer.context[-1].end if is_live and buffer.context else self._heard.start
        pairs = zip(self.tokens, self.starts, strict=True)
        tokens = [token for token, time in pairs if start < time + WORD / 2 <= self._heard.end]
        if search.timestamps:
            return window.says(0, tokens, window.seconds)
        if is_live:
            said = [token for word in buffer.context for token in word.tokens]
            assert search.prompt[-len(said) - 1 :] == (tokenizer.no_timestamps, *said)
        answer = self._mishear(self, tokens) if is_live and self._mishear else tokens
        ending = "abandoned" if len(answer) > 100 else "end_of_text"
        return window.says(answer, ending=ending, **self.scores)

    def _align(self, tokens):
        known, times, time = dict(zip(self.tokens, self.starts, strict=True)), [], self._heard.start
        for token in [*tokens, None]:
            times.append(known.get(token, time))
            time = times[-1] + WORD
        chunks = np.searchsorted(self._heard.info["start"], np.array(times) * SAMPLE_RATE)
        return (chunks * CHUNK / SAMPLE_RATE).tolist()
