"""The flags of `whisper-gpu transcribe`."""

from whisper_gpu import formats
from whisper_gpu_cli import model_flags, option_flags, outputs
from whisper_gpu_cli.parsing import Parser

_EPILOG = """\
A switch may stand alone or take True or False. Hyphens work in place of underscores.

other commands, each with its own --help:
  whisper-gpu align      time a text that you have, or mend the times of subtitles
  whisper-gpu convert    write transcripts and subtitles in other formats
  whisper-gpu doctor     show the device, the kernels in use and the cached models
  whisper-gpu download   fetch models for a machine that will be offline
  whisper-gpu serve      serve OpenAI's audio API and a page for the browser
  whisper-gpu listen     caption the microphone, or PCM on standard input
  whisper-gpu cluster    transcribe an archive on many GPUs and machines

examples:
  whisper-gpu talk.mp3
  whisper-gpu *.mp4 --model large-v3 --language de -f srt -o subtitles
  whisper-gpu interview.m4a --diarize --speaker_names Ana,Ben
  whisper-gpu recordings/ -o transcripts --skip_existing
  whisper-gpu convert talk.json -f vtt --max_line_width 32"""


def build_parser() -> Parser:
    parser = Parser(
        "whisper-gpu",
        "AUDIO",
        "audio or video files, folders to search, @LIST for a file of paths, - for standard input",
        description="Transcribe speech with Whisper.",
        epilog=_EPILOG,
    )
    model_flags.add_flags(parser)
    output = outputs.add_flags(parser, formats.EVERY_FORMAT, default="all")
    outputs.add_beside_input(output)
    about = "files' names, from {stem} {ext} {language} {task} {model} (default: {stem})"
    output.add("--output_name", str, "PATTERN", about, default="{stem}")
    output.switch("--skip_existing", "skip recordings already done with this model and options")
    output.switch("--strict", "fail a recording that has a warning, such as damage", default=False)
    output.switch("--verbose", "print the text as it is ready (default: True)", default=True)
    option_flags.add_flags(parser)
    return parser
