"""`whisper-gpu align`: times for a text that the user already has."""

import argparse
import sys
from pathlib import Path

from whisper_gpu import formats
from whisper_gpu.alignment.options import alignment_options
from whisper_gpu.alignment.script import Script, open_script
from whisper_gpu.errors import AlignmentError, AudioError, OptionError, TranscriptError
from whisper_gpu.files import STDIN, Inputs
from whisper_gpu_cli import model_flags, option_flags, outputs
from whisper_gpu_cli.console import SOME_FILES_FAILED, Console
from whisper_gpu_cli.parsing import Parser
from whisper_gpu_cli.transcribe import is_there

_EPILOG = """\
The flags of transcription shape the first hearing, in which the text is then looked for.
Its beam_size is 1 unless given.

examples:
  whisper-gpu align talk.mp3 script.txt       # writes talk.srt and talk.json
  whisper-gpu align film.mkv late.ass -o out  # the same subtitles at the right times"""


def build_parser() -> Parser:
    parser = Parser(
        "whisper-gpu align",
        "AUDIO TEXT",
        "a recording, and its text: plain text, a transcript's JSON, or subtitles",
        description="Time a text that you already have, or mend the times of subtitles.",
        epilog=_EPILOG,
    )
    parser.usage = "whisper-gpu align AUDIO TEXT [options]"
    model_flags.add_flags(parser)
    output = outputs.add_flags(parser, formats.EVERY_FORMAT, default="")
    outputs.add_beside_input(output)
    about = "fail if there is a warning, such as text that was not heard"
    output.switch("--strict", about, default=False)
    option_flags.add_flags(parser)
    return parser


def run(arguments: argparse.Namespace, console: Console) -> int:
    # Whatever can be refused is refused before the seconds that torch and a model take to load.
    if len(arguments.files) != 2:
        raise OptionError("align takes one recording and one text, as in: align talk.mp3 talk.txt")
    audio, text = arguments.files
    try:
        script = open_script(Path(text))
    except TranscriptError as error:
        console.error(error, text)
        return SOME_FILES_FAILED
    for warning in script.transcript.warnings:
        console.warn(warning, text)
    arguments.output_format = arguments.output_format or _usual_formats(script, arguments)
    keywords = option_flags.transcribe_options(arguments)
    alignment_options(script, **keywords)
    model_flags.check(arguments)
    files = outputs.Outputs(arguments, console, Inputs({audio: ""}, also_read=[text]))
    if not is_there(audio, console):
        return SOME_FILES_FAILED

    with model_flags.load(arguments, console, repeatable=True) as model, console.start_bar() as bar:
        try:
            source = sys.stdin.buffer if audio == STDIN else audio
            result = model.align(source, script, on_progress=bar.show, **keywords)
        except (AlignmentError, AudioError) as error:
            console.error(error, audio)
            return SOME_FILES_FAILED
    for note in result.notes:
        console.note(note, audio)
    for warning in result.warnings:
        console.warn(warning, audio)
    if arguments.strict and result.warnings:
        console.error(AlignmentError("not saved, because of --strict"), audio)
    else:
        files.write(audio, result, origin=None)
    return console.summarise(1)


def _usual_formats(script: Script, arguments: argparse.Namespace) -> list[str]:
    if script.subtitle_format:
        return [script.subtitle_format]
    return ["srt"] if arguments.output_dir == outputs.STDOUT else ["srt", "json"]
