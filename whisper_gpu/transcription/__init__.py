"""One recording to its transcript. These coroutines run on the engine's loop."""

import asyncio
import traceback
from functools import partial

from whisper_gpu.audio import AudioSource
from whisper_gpu.engine import Engine
from whisper_gpu.errors import AudioError
from whisper_gpu.options import Options
from whisper_gpu.transcript import Transcript
from whisper_gpu.transcription.channels import Merger
from whisper_gpu.transcription.draft import Draft, OnProgress, OnSegment
from whisper_gpu.transcription.language import (
    DETECTION_WINDOWS,
    check_languages,
    detect_in_excerpts,
    given_language,
)
from whisper_gpu.transcription.parallel import ParallelRun
from whisper_gpu.transcription.recording import Recording
from whisper_gpu.transcription.sequential import SequentialRun
from whisper_gpu.transcription.speech import Speech
from whisper_gpu.transcription.tasks import together

__all__ = ["detect_language", "transcribe_recording"]


async def transcribe_recording(
    engine: Engine,
    audio: AudioSource,
    options: Options,
    *,
    sample_rate: int | None = None,
    on_segment: OnSegment | None = None,
    on_progress: OnProgress | None = None,
) -> Transcript:
    """The callbacks are called in order on the engine's thread, so they must not block."""
    check_languages(engine, options)
    if not options.split_channels:
        recording = Recording(audio, sample_rate, options)
        return await _transcribe(engine, recording, options, on_segment, on_progress)

    async def transcribe_channel(number: int) -> Transcript:
        # The last one takes in any channels that appear further on, so that none is lost.
        channels = slice(number, number + 1 if number + 1 < n_channels else None)
        recording = Recording(audio, sample_rate, options, channels)
        add, advance = partial(merger.add, number), partial(merger.advance, number)
        transcript = await _transcribe(engine, recording, options, add, advance)
        merger.end(number)
        return transcript

    with Recording(audio, sample_rate, options) as whole:
        n_channels = await whole.count_channels()
    merger = Merger(n_channels, on_segment, on_progress)
    return merger.finish(await together(map(transcribe_channel, range(n_channels))))


async def _transcribe(
    engine: Engine,
    recording: Recording,
    options: Options,
    on_segment: OnSegment | None,
    on_progress: OnProgress | None,
) -> Transcript:
    with recording:
        draft = Draft(recording, given_language(engine, options), on_segment, on_progress)
        run = ParallelRun if options.mode == "parallel" else SequentialRun
        try:
            await run(engine, recording, options, draft).run()
        except asyncio.CancelledError as error:
            # These frames hold tasks that hold this error, and that cycle would keep the audio.
            traceback.clear_frames(error.__traceback__)
            raise
        end = recording.seconds_read
        if late := [start for start in options.clip_timestamps[::2] if start >= end]:
            draft.warnings.append(
                f"clip_timestamps starts a clip at {late[0]:g} s, but the audio ends at {end:.1f} s"
            )
        return draft.finish(engine.name)


async def detect_language(
    engine: Engine, audio: AudioSource, options: Options, *, sample_rate: int | None = None
) -> dict[str, float]:
    """Each language's probability, from the first windows of speech."""
    check_languages(engine, options)
    with Recording(audio, sample_rate, options) as recording:
        excerpts = await Speech(engine, recording, options).peek(DETECTION_WINDOWS)
    if not excerpts:
        raise AudioError(
            "there is no speech to detect a language from: for singing, pass vad_filter=False"
        )
    if not engine.tokenizer.is_multilingual:
        return {"en": 1.0}
    return await detect_in_excerpts(engine, excerpts, options)
