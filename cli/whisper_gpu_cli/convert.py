"""`whisper-gpu convert`: a saved transcript or subtitles in other formats, with no model."""

import argparse
import os
from collections.abc import Iterator

from whisper_gpu import formats
from whisper_gpu.files import DISK, Folder, Inputs, Origin
from whisper_gpu.formats.subtitles.rules import find_breaches, summary
from whisper_gpu.formats.subtitles.track import REGROUPING, Subtitles
from whisper_gpu.formats.subtitles.units import has_word_times
from whisper_gpu.formats.text import clock, one_line
from whisper_gpu.transcript import Transcript
from whisper_gpu.voices import NAMES
from whisper_gpu_cli import outputs
from whisper_gpu_cli.console import SOME_FILES_FAILED, Console, shown
from whisper_gpu_cli.parsing import Parser, Section


def build_parser() -> Parser:
    parser = Parser(
        "whisper-gpu convert",
        "FILE",
        "subtitles, or the JSON of whisper-gpu, openai-whisper, faster-whisper, whisperX or "
        "whisper.cpp",
        description="Write transcripts and subtitles in other formats, or check their cues.",
    )
    choices = [name for name in formats.EVERY_FORMAT if name != "json"]
    output = outputs.add_flags(parser, choices, default="srt")
    outputs.add_beside_input(output)
    output.switch("--check", "list the cues that break the rules, and write nothing", default=False)
    about = "in the order in which they first speak, as in Ana,Ben"
    Section(parser, "speakers").add("--speaker_names", str, "LIST", about, default="")
    return parser


def run(arguments: argparse.Namespace, console: Console) -> int:
    names = NAMES.check("speaker_names", arguments.speaker_names)
    layout, inputs = outputs.read_layout(arguments), Inputs.as_given(arguments.files)
    files = None if arguments.check else outputs.Outputs(arguments, console, inputs)
    n_breaches = 0
    for source in inputs.subfolders:
        try:
            transcript = Transcript.load(source)
            if names:
                transcript.rename_speakers(names)
            for note in transcript.notes:
                console.note(note, source)
            for warning in transcript.warnings:
                console.warn(warning, source)
            if files is None:
                n_breaches += _check(source, transcript, layout, console)
                continue
            for note in _missing_word_times(transcript, layout, files.plan.endings):
                console.note(note, source)
        except Exception as error:  # whatever is wrong with one file must not end the others
            console.error(error, source)
            continue
        files.write(source, transcript, _origin(source))
    return console.summarise(len(inputs.subfolders)) or (SOME_FILES_FAILED if n_breaches else 0)


def _check(source: str, transcript: Transcript, layout: formats.Layout, console: Console) -> int:
    """List a file's own cues that break a rule or, for JSON, those that it would get."""
    cues = (Subtitles.kept(transcript, layout) or Subtitles.of(transcript, layout)).with_text
    breaches = find_breaches(cues)
    for number, cue, faults in breaches:
        causes = "; ".join(f"{fault} ({measure})" for fault, measure in faults.items())
        place = f"{shown(source)}: cue {number} at {clock(cue.start, always_hours=True)}"
        console.text(one_line(f"{place}: {causes}: {cue.shown}"))
    verdict = summary(breaches, len(cues)) if breaches else f"all {len(cues)} cues meet the rules"
    console.note(verdict, source)
    return len(breaches)


def _missing_word_times(
    transcript: Transcript, layout: formats.Layout, endings: list[str]
) -> Iterator[str]:
    untimed = sum(not has_word_times(segment) for segment in transcript.segments)
    where = f"{untimed} of {len(transcript.segments)} segments"
    if untimed and layout.mark_doubtful:
        yield f"no word is marked in {where}, which were saved without --word_timestamps"
    if not untimed or formats.SUBTITLE_FORMATS.isdisjoint(endings):
        return
    if transcript._subtitle_file is None:
        yield f"times are estimated within {where}, which were saved without --word_timestamps"
    elif layout.given & REGROUPING:
        yield "the cues are laid out anew, without their styling and at estimated times"


def _origin(source: str) -> Origin | None:
    """The JSON's own, so that `--skip_existing` does not undo corrections or a new layout."""
    folder, name = os.path.split(source)
    origin = Folder(DISK, folder or ".").origin(name)
    return origin and origin._replace(layout=None)
