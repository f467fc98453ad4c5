"""`whisper-gpu download`: all that a machine needs to work with no network."""

import argparse
import os

from whisper_gpu.errors import ModelError
from whisper_gpu.model.checkpoints import open_checkpoint
from whisper_gpu.model.checkpoints.cache import hub_folder, openai_copy
from whisper_gpu.model.checkpoints.hub import locate, source_of
from whisper_gpu.model.checkpoints.official import NAMES, REPOSITORIES, original_repository
from whisper_gpu_cli.console import SOME_FILES_FAILED, Console
from whisper_gpu_cli.parsing import Parser, Section


def build_parser() -> Parser:
    parser = Parser(
        "whisper-gpu download",
        "MODEL",
        "a name such as turbo, or a Hugging Face id",
        description="Download models for later use with no network. Run it again to resume.",
    )
    flags = Section(parser, "downloads")
    about = "where they go (default: the Hugging Face cache)"
    flags.add("--model_dir", str, "DIR", about, default=None)
    flags.switch("--diarize", "also the models for speaker labels (default: True)", default=True)
    about = "a folder that already has some of those, which are then not downloaded"
    flags.add("--speaker_models", str, "DIR", about, default=None)
    return parser


def run(arguments: argparse.Namespace, console: Console) -> int:
    names = list(map(original_name, arguments.files))
    for name in names:
        source_of(name)  # a misspelling should not wait for the downloads before it
    for name in names:
        try:
            _download(name, arguments.model_dir)
            console.note(f"{name} is ready")
        except ModelError as error:
            console.error(error)
    if arguments.diarize:
        from whisper_gpu.speakers import load_weights

        try:
            load_weights(arguments.speaker_models, arguments.model_dir)
            console.note("the models for speaker labels are ready")
        except ModelError as error:
            console.error(error)
            console.note("to do without speaker labels, give --diarize False")
    return SOME_FILES_FAILED if console.failures else 0


def original_name(name: str) -> str:
    """For the id of a conversion of faster-whisper's, the model that it was made from."""
    repository = None if name in REPOSITORIES or os.path.exists(name) else original_repository(name)
    return NAMES[repository] if repository else name


def _download(name: str, root: str | None) -> None:
    copy = openai_copy(name, root)
    if root and copy and copy.parent != hub_folder(root):
        locate(name, root)  # the folder may go to a machine that lacks openai-whisper's file
    # Opening it also fetches a vocabulary that it lacks, and shows that it is whole.
    open_checkpoint(name, root)
