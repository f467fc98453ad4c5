"""One recording from top to bottom: read it, find its speech, transcribe each window, assemble."""

import asyncio
import traceback
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import TYPE_CHECKING

from whisper_gpu.audio import AudioSource
from whisper_gpu.engine import Engine
from whisper_gpu.errors import NoSpeechError
from whisper_gpu.options import Options
from whisper_gpu.transcript import Transcript

from . import language as languages
from .assembly import ChannelMerger, OnProgress, OnSegment, TranscriptBuilder
from .language_watch import LanguageInDoubtError, LanguageWatch
from .reader import BlockReader
from .sequential.transcribe import transcribe_sequentially
from .speech.crosstalk import ChannelGroup, ChannelReader
from .speech.excerpt import Excerpt
from .speech.finder import SpeechFinder
from .spelling import Speller
from .tasks import FIRST, LATER, read_ahead, start_within, task_group, together
from .window.attempts import DecodingPlan
from .window.seams import without_doubles
from .window.transcribe import ExcerptText, WindowContext, transcribe_excerpt

if TYPE_CHECKING:
    from whisper_gpu.speakers import Weights


async def transcribe_recording(
    engine: Engine,
    audio: AudioSource,
    options: Options,
    *,
    sample_rate: int | None = None,
    on_segment: OnSegment | None = None,
    on_progress: OnProgress | None = None,
    speaker_weights: "Weights | None" = None,
    on_speech: Callable[[int | None, Excerpt], None] | None = None,
) -> Transcript:
    """The callbacks are called in order on the engine's thread, so they must not block.

    `speaker_weights` come with `options.diarize`. `on_speech` gets a channel and an excerpt.
    """
    languages.check_languages(engine, options)
    readers = await _open_readers(audio, sample_rate, options)
    for number, reader in enumerate(readers if on_speech else ()):
        reader.on_speech = on_speech and partial(
            on_speech, number if options.split_channels else None
        )
    if speaker_weights is None:
        return await _transcribe_channels(engine, readers, options, on_segment, on_progress)

    from whisper_gpu.speakers import Diarizer  # only labels need scipy

    async with task_group() as group:
        diarizer = Diarizer(engine, speaker_weights, options, len(readers), group)
        for number, reader in enumerate(readers):
            reader.on_block = partial(diarizer.hear, number)
        transcript = await _transcribe_channels(engine, readers, options, None, on_progress)
        transcript = await diarizer.label(transcript)
    if on_segment:  # only now, since a label depends on the whole recording
        for segment in transcript.segments:
            on_segment(segment)
    return transcript


async def _open_readers(
    audio: AudioSource, sample_rate: int | None, options: Options
) -> list[BlockReader]:
    """One for the mix, or one for each channel."""
    reader = BlockReader(audio, sample_rate, options)
    if not options.split_channels:
        return [reader]
    with reader:
        group = ChannelGroup(await reader.count_channels())
    return [ChannelReader(audio, sample_rate, options, group, n) for n in range(group.size)]


async def _transcribe_channels(
    engine: Engine,
    readers: list[BlockReader],
    options: Options,
    on_segment: OnSegment | None,
    on_progress: OnProgress | None,
) -> Transcript:
    if not options.split_channels:
        return await _transcribe(engine, readers[0], options, on_segment, on_progress)

    async def transcribe_channel(number: int) -> Transcript:
        add, advance = partial(merger.add, number), partial(merger.advance, number)
        transcript = await _transcribe(engine, readers[number], options, add, advance)
        merger.end(number)
        return transcript

    merger = ChannelMerger(len(readers), on_segment, on_progress)
    return merger.finish(await together(map(transcribe_channel, range(len(readers)))))


async def _transcribe(
    engine: Engine,
    reader: BlockReader,
    options: Options,
    on_segment: OnSegment | None,
    on_progress: OnProgress | None,
) -> Transcript:
    plan = DecodingPlan(engine, options)
    language = languages.given_language(engine, options)
    builder = TranscriptBuilder(reader, language, Speller(options), on_segment, on_progress)
    with reader:
        try:
            if options.mode == "sequential":
                await transcribe_sequentially(plan, reader, builder)
            else:
                with SpeechFinder(engine, reader, options) as speech:
                    await _transcribe_in_parallel(plan, reader, speech, builder)
        except BaseException as error:
            # The error's frames hold the windows that were read ahead, and a caller may keep it.
            traceback.clear_frames(error.__traceback__)
            raise
    plan.counts.log(reader.name)
    return builder.finish(engine.name, options.clip_timestamps)


async def _transcribe_in_parallel(
    plan: DecodingPlan, reader: BlockReader, speech: SpeechFinder, builder: TranscriptBuilder
) -> None:
    """Every window goes to the engine as soon as it has been read, and they share its batches."""
    engine, options, votes = plan.engine, plan.options, languages.LanguageVotes()
    given, watch = builder.language, LanguageWatch(engine, options, builder.set_language)

    # 1. The first windows of speech vote on the language. So that each is encoded only once, it is
    # transcribed in its own language meanwhile, and again if it is outvoted or in doubt.
    n_voters = 0
    if not (given or options.multilingual) and len(await speech.peek(2)) > 1:
        n_voters = watch.expect(await speech.peek(languages.DETECTION_WINDOWS))

    async def transcribe(excerpt: Excerpt, context: WindowContext, is_voter: bool) -> ExcerptText:
        if given:
            return await transcribe_excerpt(plan, excerpt, given, context)
        if options.multilingual:
            stretches = await languages.split_by_language(
                engine, excerpt, options, votes, context.priority
            )
        else:
            if is_voter:
                vote = partial(watch.vote, excerpt)
                text = await transcribe_excerpt(plan, excerpt, vote, context)
                if await watch.upholds(excerpt):
                    return text
                plan.counts.windows -= 1  # its decodings were spent, but it will be counted again
            try:
                confirm = partial(watch.confirm, excerpt)
                return await transcribe_excerpt(plan, excerpt, confirm, context)
            except LanguageInDoubtError:
                stretches = await watch.split(excerpt)
        later = WindowContext(context.priority)
        texts = await together(
            transcribe_excerpt(plan, stretch, code, later if index else context)
            for index, (stretch, code) in enumerate(stretches)
        )
        for text, (_, code) in zip(texts, stretches, strict=True):
            for segment in text.segments:
                segment.language = code if code != builder.language else None
        return sum(texts, ExcerptText())

    # 2. Start a task for each excerpt of speech. Those that the first text needs do not count as
    # reading ahead, or they would have to wait for the windows of other, longer recordings.
    started: asyncio.Queue[tuple[float, asyncio.Task[ExcerptText]] | None] = asyncio.Queue()
    async with task_group() as group:
        group.create_task(_assemble_in_order(started, builder))
        number = 0
        async for excerpt in speech:
            if reader.on_speech:
                reader.on_speech(excerpt)
            if number < max(n_voters, 1):
                context, limit = WindowContext(FIRST, takes_prefix=not number), asyncio.Semaphore()
            else:
                await watch.settled()
                context, limit = WindowContext(LATER), read_ahead(engine)
            work = partial(transcribe, excerpt, context, number < n_voters)
            started.put_nowait((excerpt.end, await start_within(limit, group, work)))
            number += 1
        started.put_nowait(None)

    # 3. With `multilingual`, the recording's language is the one that was spoken most.
    if probabilities := votes.probabilities():
        builder.set_language(probabilities)
    builder.add([], speech.warnings + watch.warnings(), watch.notes())


async def _assemble_in_order(
    started: asyncio.Queue[tuple[float, asyncio.Task[ExcerptText]] | None],
    builder: TranscriptBuilder,
) -> None:
    """The queue holds the end time and the task of each excerpt, and then None."""
    previous = None
    while item := await started.get():
        end, task = item
        text = await task
        segments = without_doubles(text.segments, previous)
        previous = copy(text.segments[-1]) if text.segments else None  # a callback may change it
        builder.add(segments, text.warnings())
        builder.advance(end)


async def find_speech(
    engine: Engine, audio: AudioSource, options: Options, *, sample_rate: int | None = None
) -> list[tuple[float, float]]:
    """The stretches that the windows would hold, joined where they touch."""
    spans: list[tuple[float, float]] = []
    reader = BlockReader(audio, sample_rate, options)
    with reader, SpeechFinder(engine, reader, options) as speech:
        async for excerpt in speech:
            for piece in excerpt.pieces():
                start = spans.pop()[0] if spans and spans[-1][1] >= piece.start else piece.start
                spans.append((start, piece.end))
    return spans


async def detect_language(
    engine: Engine, audio: AudioSource, options: Options, *, sample_rate: int | None = None
) -> dict[str, float]:
    """Each language's probability, from the first windows of speech."""
    languages.check_languages(engine, options)
    reader = BlockReader(audio, sample_rate, options)
    with reader, SpeechFinder(engine, reader, options) as speech:
        excerpts = await speech.peek(languages.DETECTION_WINDOWS)
    if not excerpts:
        raise NoSpeechError(
            "there is no speech to detect a language from: for singing, pass vad_filter=False"
        )
    if not engine.tokenizer.is_multilingual:
        return {"en": 1.0}
    return await languages.detect_in_excerpts(engine, excerpts, options)
