import argparse
import inspect
import subprocess
import sys

import pytest

from whisper_gpu.formats import Layout
from whisper_gpu.options import Options
from whisper_gpu_cli.main import main
from whisper_gpu_cli.option_flags import transcribe_options
from whisper_gpu_cli.transcribe_flags import build_parser


def read(line):
    return build_parser().read(line.split())


def options(line):
    return Options.parse(**transcribe_options(read(f"a.wav {line}")))


@pytest.fixture
def openai_flags(monkeypatch):
    from whisper.transcribe import cli

    def hand_over(parser):
        raise SystemExit(parser)

    with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(argparse.ArgumentParser, "parse_args", hand_over)
        cli()
    return [flag for flag in stop.value.code._actions if flag.option_strings and flag.nargs != 0]


def values_to_try(flag):
    by_type = {
        "str2bool": ["True", "False"],
        "optional_int": ["3", "None"],
        "optional_float": ["0.5", "None"],
        "float": ["0.5"],
    }
    return flag.choices or by_type.get(getattr(flag.type, "__name__", ""), ["1,2"])


def test_every_flag_of_openai_whisper_is_read_as_it_reads_it(openai_flags):
    assert len(openai_flags) >= 30
    parser = build_parser()
    for flag in openai_flags:
        for name in flag.option_strings:
            for value in values_to_try(flag):
                arguments = parser.read(["a.wav", name, value, "b.wav"])
                Options.parse(**transcribe_options(arguments))
                assert arguments.files == ["a.wav", "b.wav"]
                ours = getattr(arguments, flag.dest)
                if flag.dest == "output_format":
                    assert ours == [value] or set(ours) == set(flag.choices) - {"all"}
                else:
                    assert ours == (
                        value if flag.dest == "model" or not flag.type else flag.type(value)
                    )


def test_every_flag_of_openai_whisper_is_used(openai_flags):
    by_the_command = {"model", "model_dir", "device", "fp16", "threads", "verbose"}
    by_the_command |= {"output_dir", "output_format", "temperature_increment_on_fallback"}
    passed_on = {*Options.__dataclass_fields__, *Layout.__dataclass_fields__}
    assert {flag.dest for flag in openai_flags} <= by_the_command | passed_on


def test_every_argument_of_openai_transcribe_is_accepted():
    import whisper

    arguments = {
        name: parameter.default
        for function in (whisper.DecodingOptions, whisper.transcribe)
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.default is not parameter.empty and name not in ("verbose", "fp16")
    }
    assert Options.parse(**arguments) == Options.parse(mode="sequential", beam_size=1, best_of=1)


def test_the_defaults_are_the_librarys():
    assert options("-f txt,json") == Options()
    assert options("") == options("-f vtt") == Options(subtitle_timing=True)


def test_a_bare_switch_does_not_swallow_a_file():
    arguments = read("--word_timestamps a.wav --multilingual --verbose false b.wav -- -c.wav")
    assert arguments.files == ["a.wav", "b.wav", "-c.wav"]
    assert (arguments.word_timestamps, arguments.multilingual) == (True, True)
    assert arguments.verbose is False


@pytest.mark.parametrize(
    ("line", "name", "value"),
    [
        ("--beam-size 2", "beam_size", 2),
        ("--beam_size=None", "beam_size", 1),
        ("--lang German", "language", "de"),
        ("--language pt-BR", "language", "pt"),
        ("--language None", "language", None),
        ("--allowed-languages en,German", "allowed_languages", ("en", "de")),
        ("--suppress_tokens -1,50", "suppress_tokens", (-1, 50)),
        ("--logprob_threshold -1e-1", "logprob_threshold", -0.1),
        ("--initial-prompt=--a-b", "initial_prompt", "--a-b"),
        ("--temperature 0.5", "temperature", (0.5, 0.7, 0.9)),
        ("--temperature 1.5", "temperature", (1.5,)),
        ("--temperature_increment_on_fallback None", "temperature", (0,)),
        ("--condition_on_previous_text True", "mode", "sequential"),
        ("--vad_filter False", "vad_filter", False),
    ],
)
def test_ways_of_writing_a_flag(line, name, value):
    assert getattr(options(line), name) == value


def test_voice_activity_flags():
    vad = options("--vad_threshold 0.3 --speech_pad_ms 50 --vad-min-silence-duration-ms 700")
    vad = vad.vad_parameters
    assert (vad.threshold, vad.speech_pad_ms, vad.min_silence_duration_ms) == (0.3, 50, 700)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "no file given"),
        ("a.wav --beams 2", "did you mean --beam_size?"),
        ("a.wav --langauge de", "did you mean --language?"),
        ("a.wav --max_volume 2", "unknown option --max_volume (see"),
        ("a.wav --align_model x", "unknown option --align_model (see"),
        ("a.wav --replace missing.txt", "cannot read the replacements in missing.txt"),
        ("a.wav --beam_size many", "give a whole number"),
        ("a.wav --beam_size 0", "beam_size cannot be 0"),
        ("a.wav --language Klingon", "Klingon"),
        ("a.wav --model", "expected one argument"),
        ("a.wav -f doc", "txt,srt,vtt,tsv,json"),
        ("a.wav --max_line_width 0", "max_line_width"),
        ("a.wav --verbose=maybe", "True or False"),
        ("a.wav --compute_type int4", "float16 or bfloat16 or int8"),
        ("a.wav --compute_type int8 --fp16", "contradicts"),
        ("a.wav --compute_type float16 --fp16 False", "contradicts"),
    ],
)
def test_a_wrong_command_gets_one_line(line, cause, capsys):
    assert main(line.split()) == 2
    out, error = capsys.readouterr()
    assert (out, error.count("\n")) == ("", 1)
    assert cause in error


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "whisper_gpu_cli", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--beam_size" in done.stdout
    assert not {"torch", "numpy"} & set(done.stderr.split())


def test_a_short_flag_is_not_taken_as_a_value(capsys):
    assert main(["a.wav", "--initial_prompt", "-o", "out"]) == 2
    assert "--initial_prompt" in capsys.readouterr().err
