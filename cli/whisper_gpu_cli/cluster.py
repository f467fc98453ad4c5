"""`whisper-gpu cluster`: an archive through many GPUs and machines, on Ray Data."""

import argparse
import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from whisper_gpu.errors import OptionError, WhisperError
from whisper_gpu.files import NamePattern, Plan, Recipe
from whisper_gpu.formats import EVERY_FORMAT
from whisper_gpu.options import Options
from whisper_gpu_cli import model_flags, option_flags, outputs
from whisper_gpu_cli.console import Console
from whisper_gpu_cli.parsing import Parser, Section, whole

if TYPE_CHECKING:
    import pyarrow as pa

_TABLES = ("parquet", "jsonl")
_LOG_INTERVAL = 60  # seconds between lines of progress

_EPILOG = """\
-f takes the usual formats, which is what all means, or one of parquet and jsonl for a row a
recording. A second run does only what is missing from the output, or out of date.

examples:
  whisper-gpu cluster archive/ -o transcripts --address local
  whisper-gpu cluster s3://audio/manifest.parquet -o s3://text/run -f parquet --address auto"""


def build_parser() -> Parser:
    parser = Parser(
        "whisper-gpu cluster",
        "INPUT",
        "a folder, @LIST for a file of paths, or a .parquet manifest, as a path or a URL",
        description="Transcribe an archive on many GPUs and machines, with Ray Data.",
        epilog=_EPILOG,
    )
    flags = Section(parser, "cluster")
    about = "local starts Ray on this machine; auto or HOST:PORT joins a cluster (default: local)"
    flags.add("--address", str, "ADDRESS", about, default="local")
    about = "processes with a model each (default: one a GPU, or one for every 4 cores)"
    flags.add("--workers", whole, "N", about, default=None)
    about = "the manifest's column of paths (default: path)"
    flags.add("--path_column", str, "NAME", about, default="path")
    about = 'a JSON file of filesystem arguments by scheme, such as {"s3": {"region": "eu-west-1"}}'
    flags.add("--storage_options", str, "FILE", about, default=None)
    model_flags.add_flags(parser)
    output = outputs.add_flags(parser, EVERY_FORMAT + _TABLES, default="all")
    about = "files' names, from {stem} {ext} {language} {task} {model} (default: {stem})"
    output.add("--output_name", str, "PATTERN", about, default="{stem}")
    option_flags.add_flags(parser)
    return parser


def run(arguments: argparse.Namespace, console: Console) -> int:
    try:
        from whisper_gpu.cluster import inputs, job, rows, session, usual_files
        from whisper_gpu.cluster.storage import Storage, absolute
        from whisper_gpu.cluster.table import Table
    except ImportError as error:
        raise WhisperError(str(error)) from error

    table_format = _settle_formats(arguments)
    keywords = option_flags.transcribe_options(arguments)
    options, layout = Options.parse(**keywords), outputs.read_layout(arguments)
    pattern = NamePattern(arguments.output_name, options, arguments.model or "")
    settings = _model_settings(arguments) | keywords
    recipe = Recipe.of(arguments.model, arguments.compute_type, options, layout)
    storage, folder = Storage(settings["storage_options"]), absolute(arguments.output_dir)

    found = inputs.find_recordings(arguments.files, storage, arguments.path_column)
    found.also_read += option_flags.named_files(arguments)
    for path, remark in found.notes:
        console.note(remark, path)
    overwrite = vars(arguments).get("overwrite", False)
    plan = None
    if not table_format:
        plan = Plan(folder, arguments.output_format, layout, pattern, overwrite)
    with Table(folder, table_format or "jsonl", storage, overwrite) as saved:
        done = (
            usual_files.survey(plan, found, storage, recipe)
            if plan
            else saved.survey(found, recipe)
        )
        outputs.note_unrecorded(list(done.values()), console)
        missing = [recording for recording, is_done in done.items() if not is_done]
        skipped = len(done) - len(missing)
        refusals = saved.refusals(missing)
        for path, cause in refusals.items():
            console.error(WhisperError(cause), path)
        missing = [recording for recording in missing if recording.path not in refusals]
        report = _ClusterReport(console, len(missing) + len(found.failures))

        def take(table: "pa.Table") -> None:
            saved.add(table.filter(table["error"].is_valid()) if plan else table)
            report.add(table)

        saved.forget_failures(found.subfolders, map(absolute, arguments.files))
        take(rows.as_table((rows.failure_row(*each) for each in found.failures), rows.REPORT))
        if missing:
            with session.connected(arguments.address, arguments.debug) as machines:
                wanted = arguments.device, arguments.workers, arguments.threads
                pool = job.Pool.sized(machines, len(missing), *wanted, arguments.address != "local")
                console.note(f"{len(missing)} to do; workers: {pool.workers} on {pool.device}")
                if arguments.fp16 and pool.device == "cpu":  # the workers' own log is not shown
                    console.warn("fp16 needs a GPU: computing in float32")
                work = job.Work(settings, recipe, plan, arguments.fp16)
                with console.start_bar():
                    for table in job.transcribe_all(missing, pool, work):
                        take(table)
    return console.summarise(len(done) + len(found.failures), skipped, report.warned)


def _settle_formats(arguments: argparse.Namespace) -> str | None:
    """Leave only the usual formats in the arguments, and give the table's if one was chosen."""
    if arguments.output_dir == outputs.STDOUT:
        raise OptionError("a cluster cannot write to stdout: give -o a folder")
    chosen = arguments.output_format
    arguments.output_format = [name for name in chosen if name in EVERY_FORMAT]
    if chosen == arguments.output_format:
        return None
    if len(chosen) > 1:
        raise OptionError(f"{chosen[-1]} holds the whole result: give it to -f alone")
    return chosen[0]


def _model_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    model_flags.check(arguments)
    if arguments.device not in (None, "cuda", "cpu"):
        remedy = "give cuda or cpu, and choose GPUs with CUDA_VISIBLE_DEVICES"
        raise OptionError(f"device cannot be {arguments.device!r} on a cluster: {remedy}")
    if arguments.workers is not None and arguments.workers < 1:
        raise OptionError(f"workers cannot be {arguments.workers}: give 1 or more")
    if arguments.model is None and "{model}" in arguments.output_name:
        raise OptionError("{model} in output_name needs --model on a cluster")
    return {
        "model": arguments.model,
        "download_root": arguments.model_dir,
        "compute_type": arguments.compute_type,
        "batch_size": arguments.batch_size,
        "max_memory": arguments.max_memory,
        "backend": arguments.backend,
        "speaker_models": arguments.speaker_models,
        "storage_options": arguments.storage_options and _read_options(arguments.storage_options),
    }


def _read_options(name: str) -> dict[str, dict[str, Any]]:
    try:
        options = json.loads(Path(name).expanduser().read_bytes())
    except OSError as error:
        remedy = "give the path of a JSON file"  # the text may be keys, so it is not repeated
        raise OptionError(f"cannot read storage_options: {error.strerror}; {remedy}") from error
    except ValueError as error:
        raise OptionError(f"{name} is not valid JSON ({error}): correct it") from error
    if not isinstance(options, dict) or not all(isinstance(v, dict) for v in options.values()):
        raise OptionError(f'{name} must hold an object for each scheme, as in {{"s3": {{...}}}}')
    return options


class _ClusterReport:
    """Failures and warnings as they come, and progress that also reads well in a log."""

    def __init__(self, console: Console, files: int) -> None:
        self._console, self.files = console, files
        self._finished = self.warned = 0
        self._hours, self._logged = 0.0, time.monotonic()

    def add(self, table: "pa.Table") -> None:
        for row in table.select(["path", "error", "warnings", "duration", "remarks"]).to_pylist():
            if row["error"] is not None:
                self._console.error(WhisperError(row["error"]), row["path"])
                continue
            self._hours += row["duration"] / 3600
            self.warned += bool(row["warnings"])
            for remark in row["remarks"]:
                self._console.note(remark, row["path"])
            for warning in row["warnings"]:
                self._console.warn(warning, row["path"])
        self._finished += table.num_rows
        label = f"{self._finished} of {self.files} files, {self._hours:.1f} h of audio"
        self._console.bar.show(self._finished, self.files, label)
        if time.monotonic() - self._logged > _LOG_INTERVAL:
            self._logged = time.monotonic()
            self._console.note(label)
