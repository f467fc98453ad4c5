"""One recording and its script, from top to bottom: hear, match, hear again, assemble."""

import asyncio
import dataclasses
from collections import defaultdict
from contextlib import ExitStack, closing
from typing import Any

from whisper_gpu.audio import AudioSource
from whisper_gpu.engine import Engine
from whisper_gpu.errors import AlignmentError
from whisper_gpu.options import Options
from whisper_gpu.results import Passage, Segment
from whisper_gpu.transcript import Transcript
from whisper_gpu.transcription import transcribe_recording

from . import assembly, placing, thresholds
from .doubts import Stretch, find_stretches
from .forcing import force_stretches
from .pauses import fill_empty_bursts, fit_to_speech
from .retiming import retime
from .script import Script, ScriptWord, heard_words, split_words
from .speech import SavedSpeech


async def align_recording(
    engine: Engine, audio: AudioSource, options: Options, *, script: Script, **more: Any
) -> Transcript:
    """`options` are as `alignment_options` gives them, and `more` is for `transcribe_recording`."""
    sources = script.transcript.segments
    with ExitStack() as files:
        # 1. Transcribe the recording without the script. That needs no guess at where each part of
        # the text lies, so all windows go at once, and no fault in the script can spread.
        speech = defaultdict[int | None, SavedSpeech](
            lambda: files.enter_context(closing(SavedSpeech()))
        )
        heard = await transcribe_recording(
            engine, audio, options, on_speech=lambda n, excerpt: speech[n].add(excerpt), **more
        )
        if heard.language is None or not heard.text.strip():
            raise AlignmentError("no speech was found: for singing, give vad_filter=False")
        language = heard.language
        words = await asyncio.to_thread(
            lambda: [split_words(source.text, language) for source in sources]
        )

        n_heard = 0  # letters
        unheard: list[Passage] = []
        unscripted: list[Passage] = []
        for channel in script.channels:
            own = [
                w
                for s, its in zip(sources, words, strict=True)
                if s.channel == channel
                for w in its
            ]
            said = heard_words(
                w for s in heard.segments if s.channel == channel for w in s.words or ()
            )

            # 2. Pair the script's words with the heard ones, and take their times.
            await speech[channel].written()
            stretches = await asyncio.to_thread(_match, own, said, speech[channel])

            # 3. Put the words that are left to the model, with the speech between their neighbours.
            await force_stretches(engine, stretches, speech[channel], language)
            placing.put_in_order(own, heard.duration)
            n_heard += sum(len(word.key) for word in said)
            unheard += assembly.find_unheard(own)
            unscripted += placing.find_unscripted(own, said, channel)

    # 4. Make segments of the words or, for subtitles, move the cues.
    _check_belonging(words, heard, n_heard)
    return await asyncio.to_thread(_assemble, script, words, heard, unheard, unscripted)


def _match(words: list[ScriptWord], heard: list[ScriptWord], speech: SavedSpeech) -> list[Stretch]:
    fit_to_speech(heard, speech.bursts)
    placing.place_words(words, heard)
    fill_empty_bursts(words, speech.bursts)
    return find_stretches(words, speech)


def _check_belonging(words: list[list[ScriptWord]], heard: Transcript, n_heard: int) -> None:
    """One chapter of a book's text is enough, and so is the text of one part of the recording."""
    every = [word for own in words for word in own]
    found = sum(len(word.key) for word in every if word.is_spoken)
    shorter = min(sum(len(word.key) for word in every), n_heard)
    if not found or found < thresholds.LEAST_SHARE * shorter:
        raise AlignmentError(
            f"the text does not match the recording, which starts {heard.text.strip()[:60]!r}: "
            "check that they belong together and are in one language, or try a larger model"
        )


def _assemble(
    script: Script,
    words: list[list[ScriptWord]],
    heard: Transcript,
    unheard: list[Passage],
    unscripted: list[Passage],
) -> Transcript:
    given, segments = script.transcript, list[Segment]()
    notes = [*heard.notes]
    if script.subtitle_format:
        for cue, own in zip(given.segments, words, strict=True):
            segment = assembly.make_segment(cue, own)
            segments.append(dataclasses.replace(segment, id=cue.id, start=cue.start, end=cue.end))
        notes.append(retime(segments, words, heard.duration))
        n_cut = sum(bool(cue.unheard) and cue.start == cue.end for cue in segments)
        fate = f"; {n_cut} cues have no place in the recording, and get no time" if n_cut else ""
    else:
        for source, own in zip(given.segments, words, strict=True):
            if not own:  # only marks, such as a note of music, which follow the text before them
                time = segments[-1].end if segments else 0.0
                source = dataclasses.replace(source, start=time, end=time)
            segments += assembly.split_segment(source, own, script.is_plain)
        if len(script.channels) > 1:
            segments.sort(key=lambda segment: segment.start)
        for number, segment in enumerate(segments):
            segment.id = number
        fate = ", and gets no subtitles"

    return dataclasses.replace(
        heard,
        text="".join(segment.text for segment in segments),
        segments=segments,
        warnings=[
            *heard.warnings,
            *assembly.warning(f"text was not heard{fate}", unheard),
            *assembly.warning("speech has no text", unscripted),
        ],
        notes=notes,
        unscripted=sorted(unscripted, key=lambda passage: passage.start),
        _subtitle_file=given._subtitle_file,
    )
