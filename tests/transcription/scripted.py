"""A one-slot engine whose answers a test dictates, for faults that tiny makes only by luck."""

import asyncio
import contextlib
from itertools import pairwise

import numpy as np
import torch

from whisper_gpu.audio.mel import padded_length, window_mels
from whisper_gpu.engine import Engine
from whisper_gpu.engine.window import Alignment
from whisper_gpu.options import Options
from whisper_gpu.search.request import Hypothesis
from whisper_gpu.transcription import transcribe_recording
from whisper_gpu_kernels import for_device


class ScriptedEngine:
    """`decode(window, search)` and `detect(window)` give the answers.

    `align(tokens)` says in seconds when each token starts and the last one ends. Without it, the
    tokens are spread evenly over the window.
    """

    capacity, scratch_bytes = 1, 0
    shared = Engine.shared

    def __init__(self, checkpoint, decode=None, detect=None, align=None, device="cpu"):
        self.name, self.config = checkpoint.name, checkpoint.config
        self.tokenizer, self.device = checkpoint.tokenizer, torch.device(device)
        self.decode, self.detect, self.align = decode, detect, align
        self.ops = for_device(self.device, None)
        self.windows, self.searches, self.n_fetches = [], [], 0
        self.slot, self._shared = asyncio.Lock(), {}

    def transcribe(self, audio, **options):
        work = transcribe_recording(self, audio, Options.parse(**options))
        return asyncio.run(asyncio.wait_for(work, 60))

    def upload(self, array):
        return torch.as_tensor(array, device=self.device)

    def log_mel(self, samples):
        padded = np.pad(samples, (0, padded_length(len(samples)) - len(samples)))
        return window_mels(self.ops, self.upload(padded)[None], self.config.n_mels)[0]

    async def give_way(self):
        pass

    def with_memory(self, work):
        return work()

    async def fetch(self, tensor):
        self.n_fetches += 1
        return tensor.cpu().numpy()

    @contextlib.asynccontextmanager
    async def window(self, audio, max_width=5, priority=0):
        async with self.slot:
            mel = audio() if callable(audio) else self.log_mel(audio)
            self.windows.append(ScriptedWindow(self, mel, len(self.windows)))
            self.windows[-1].priority = priority
            yield self.windows[-1]


class ScriptedWindow:
    def __init__(self, engine, mel, number):
        self.engine, self.number = engine, number
        self.seconds = int((mel.amax(0) > mel.min()).nonzero().max()) / 100
        heard = mel[:, : round(self.seconds * 100)]
        whistling = heard[-1] - heard[-6] > 0.5  # in the highest mel bin
        self.whistle_share = float(whistling.float().mean())
        self.has_whistle = self.whistle_share > 0.5

    async def decode(self, search):
        self.engine.searches.append(search)
        self.has_timestamps = search.timestamps
        return self.engine.decode(self, search)

    async def language_probs(self):
        return dict.fromkeys(self.engine.tokenizer.languages, 0.0) | self.engine.detect(self)

    async def align(self, sot_sequence, tokens, n_frames, *, with_probabilities=True):
        if self.engine.align:
            starts = [round(50 * time) for time in self.engine.align(tokens)]
        else:
            starts = [i * (n_frames // 2) // len(tokens) for i in range(len(tokens) + 1)]
        return Alignment(starts, [0.9] * len(tokens) if with_probabilities else [])

    def says(self, *parts, logprob=-0.2, no_speech=0.0, ending="end_of_text"):
        """Each part is text, a list of tokens, or the seconds of a timestamp, if those are on."""
        tokenizer, tokens = self.engine.tokenizer, []
        for part in parts:
            if isinstance(part, int | float):
                tokens += [tokenizer.timestamp_begin + round(part * 50)] * self.has_timestamps
            else:
                tokens += tokenizer.encode(part) if isinstance(part, str) else part
        return Hypothesis(tokens, logprob * (len(tokens) + 1), no_speech, ending)

    def says_throughout(self, text, **scores):
        """A segment for every two seconds, numbered so that they are not a loop."""
        times = [*range(0, max(round(self.seconds), 1), 2), self.seconds]
        spans = pairwise(times)
        return self.says(*(p for a, b in spans for p in (a, f"{text} {a},", b)), **scores)
