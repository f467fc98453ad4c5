"""`whisper-gpu convert`: a saved transcript in other formats, with no model."""

import argparse
import os

from whisper_gpu import formats
from whisper_gpu.files import DISK, Folder, Inputs, Origin
from whisper_gpu.formats.units import has_word_times
from whisper_gpu.transcript import Transcript
from whisper_gpu.voices import NAMES
from whisper_gpu_cli import outputs
from whisper_gpu_cli.console import Console
from whisper_gpu_cli.parsing import Parser, Section


def build_parser() -> Parser:
    parser = Parser(
        "whisper-gpu convert",
        "JSON",
        "transcripts saved by whisper-gpu, openai-whisper, faster-whisper, whisperX or whisper.cpp",
        description="Write saved transcripts in other formats, or lay their subtitles out again.",
    )
    choices = [name for name in formats.EVERY_FORMAT if name != "json"]
    outputs.add_beside_input(outputs.add_flags(parser, choices, default="srt"))
    about = "in the order in which they first speak, as in Ana,Ben"
    Section(parser, "speakers").add("--speaker_names", str, "LIST", about, default="")
    return parser


def run(arguments: argparse.Namespace, console: Console) -> int:
    names = NAMES.check("speaker_names", arguments.speaker_names)
    files = outputs.Outputs(arguments, console, Inputs.as_given(arguments.files))
    subtitles = formats.SUBTITLE_FORMATS.intersection(files.plan.endings)
    for source in files.inputs:
        try:
            transcript = Transcript.load(source)
            if names:
                transcript.rename_speakers(names)
            untimed = sum(not has_word_times(segment) for segment in transcript.segments)
        except Exception as error:  # whatever is wrong with one file must not end the others
            console.error(error, source)
            continue
        for note in transcript.notes:
            console.note(note, source)
        for warning in transcript.warnings:
            console.warn(warning, source)
        if subtitles and untimed:
            console.note(
                f"times are estimated within {untimed} of {len(transcript.segments)} segments, "
                "which were saved without --word_timestamps",
                source,
            )
        files.write(source, transcript, _origin(source))
    return console.summarise(len(files.inputs))


def _origin(source: str) -> Origin | None:
    """The JSON's own, so that `--skip_existing` does not undo corrections or a new layout."""
    folder, name = os.path.split(source)
    origin = Folder(DISK, folder or ".").origin(name)
    return origin and origin._replace(layout=None)
