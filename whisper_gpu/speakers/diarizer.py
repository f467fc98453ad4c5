"""Speaker labels for one recording, from top to bottom.

1. While the recording is read, `Extractor` finds the voices in each 10 s, cuts their speech into
   pieces and embeds those. Only the embeddings are kept.
2. Once it has been read, and while Whisper still works, the pieces are clustered into voices and
   joined into turns.
3. Once it has been transcribed, each word goes to a voice, the voices get their numbers or names,
   and segments are divided where the speaker changes.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from whisper_gpu.audio import SAMPLE_RATE
from whisper_gpu.engine import Engine
from whisper_gpu.options import Options
from whisper_gpu.results import Segment, Turn
from whisper_gpu.transcript import Transcript

from .clustering import Voice, assign, find_voices
from .extraction import Extractor, Speech
from .known import recognise, voice_of
from .turns import Stretch, join_pieces
from .weights import Weights
from .words import divide, voices_of_words

_Found = tuple[list[Voice], list[list[Stretch]]]  # the voices, and each channel's turns


class Diarizer:
    def __init__(
        self,
        engine: Engine,
        weights: Weights,
        options: Options,
        n_channels: int,
        tasks: asyncio.TaskGroup,
    ) -> None:
        """Its work runs in `tasks`, so that it ends with the recording's and fails with it."""
        self._options, self._tokenizer = options, engine.tokenizer
        self._least = options.num_speakers or options.min_speakers or 1
        self._most = options.num_speakers or options.max_speakers
        self._extractors = [Extractor(engine, weights, tasks) for _ in range(n_channels)]
        self._n_samples = [0] * n_channels
        self._known = [
            (sample.name, tasks.create_task(voice_of(engine, weights, sample)))
            for sample in options.known_speakers
        ]
        self._found = tasks.create_task(self._find_turns())

    async def hear(self, channel: int, block: np.ndarray, is_last: bool) -> None:
        """Every channel must be heard to its last block."""
        if clips := self._options.clip_timestamps:
            block = _only_clips(block, self._n_samples[channel], clips)
        self._n_samples[channel] += len(block)
        await self._extractors[channel].add(block, is_last)

    async def label(self, transcript: Transcript) -> Transcript:
        known = [(name, await voice) for name, voice in self._known]
        return await asyncio.to_thread(self._label, transcript, await self._found, known)

    async def _find_turns(self) -> _Found:
        channels = [await extractor.speech() for extractor in self._extractors]
        return await asyncio.to_thread(self._cluster, channels)

    def _cluster(self, channels: list[Speech]) -> _Found:
        voices = find_voices(channels, self._least, self._most)
        return voices, [
            join_pieces(speech.pieces, assign(speech, channel, voices).tolist())
            for channel, speech in enumerate(channels)
        ]

    def _label(
        self, transcript: Transcript, found: _Found, known: list[tuple[str, Voice]]
    ) -> Transcript:
        voices, channels = found

        # 1. Give each word a voice. A channel without text keeps no turns: it held only noise.
        said: dict[int, list[int]] = {}  # by a segment's id, the voice of each word
        timeline: list[tuple[Stretch, int]] = []  # each turn, and its channel
        for channel, turns in enumerate(channels):
            if own := [s for s in transcript.segments if (s.channel or 0) == channel]:
                # Text where the network heard nobody, such as a song's, gets a voice of its own.
                turns = turns or [Stretch(s.start, s.end, len(voices) + channel) for s in own]
                said |= zip((s.id for s in own), voices_of_words(own, turns), strict=True)
                timeline += [(turn, channel) for turn in turns]
        timeline.sort()

        # 2. Name the voices in the order in which a reader meets them. Those without words go last.
        in_text = [voice for segment in transcript.segments for voice in said[segment.id]]
        order = list(dict.fromkeys(in_text + [turn.voice for turn, _ in timeline]))
        recognised = recognise({n: voices[n] for n in order if n < len(voices)}, known)
        names, warnings = _names(order, recognised, self._options.speaker_names)

        # 3. Divide the segments where the speaker changes.
        segments: list[Segment] = []
        for segment in transcript.segments:
            segments += divide(segment, [names[v] for v in said[segment.id]], self._tokenizer)
        segments.sort(key=lambda segment: segment.start)  # a part may follow another channel's
        for number, segment in enumerate(segments):
            segment.id = number
        return replace(
            transcript,
            text="".join(segment.text for segment in segments),
            segments=segments,
            warnings=transcript.warnings + self._miscount(len(order)) + warnings,
            turns=self._named_turns(timeline, names, transcript.duration),
        )

    def _named_turns(
        self, timeline: list[tuple[Stretch, int]], names: dict[int, str], duration: float
    ) -> list[Turn]:
        """The last chunk is padded, so a voice can seem to go on past the end."""
        is_split = self._options.split_channels
        return [
            Turn(round(start, 2), min(round(end, 2), duration), names[v], n if is_split else None)
            for (start, end, v), n in timeline
            if round(start, 2) <= duration
        ]

    def _miscount(self, count: int) -> list[str]:
        if 0 < count < self._least:
            return [f"there is too little speech for {self._least} speakers: found {count}"]
        if self._most and count > self._most:
            return [f"{count} channels have speech, so there are more speakers than {self._most}"]
        return []


def _only_clips(block: np.ndarray, first: int, clips: Sequence[float]) -> np.ndarray:
    """The block, which starts at sample `first`, with silence outside the clips."""
    kept = np.zeros_like(block)
    edges = [max(round(time * SAMPLE_RATE) - first, 0) for time in clips]
    for start, stop in zip(edges[::2], [*edges[1::2], len(block)], strict=False):
        kept[start:stop] = block[start:stop]
    return kept


def _names(
    order: list[int], recognised: dict[int, str], given: Sequence[str]
) -> tuple[dict[int, str], list[str]]:
    """Each voice's label, and any warning. Given names go to those that no sample has named."""
    numbers = {voice: f"SPEAKER_{number:02}" for number, voice in enumerate(order)}
    unknown = [voice for voice in order if voice not in recognised]
    unused = [name for name in given if name not in recognised.values()]
    names = numbers | recognised | dict(zip(unknown, unused, strict=False))
    if order and (left := unused[len(unknown) :]):
        return names, [f"no speaker is left for {', '.join(left)}: if they speak, set num_speakers"]
    return names, []
