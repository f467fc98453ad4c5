"""The recordings that are missing, through a pool of actors. Ray Data does all the scheduling."""

import gc
import json
import logging
import math
import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, cast

import pyarrow as pa

from whisper_gpu.cluster import rows
from whisper_gpu.cluster.storage import Download
from whisper_gpu.cluster.transcriber import Transcriber
from whisper_gpu.errors import DeviceError, OptionError, WhisperError
from whisper_gpu.files import CHANGED, Plan, Recipe, Recording, Source
from whisper_gpu.transcript import Transcript

_CPU_THREADS = 4  # of a worker, unless chosen
_RETRIES = 2  # of a task whose worker is lost
_LOST = "its worker was lost each time it tried this file: check the file, and the worker's memory"


@dataclass(frozen=True)
class Pool:
    workers: int
    device: str
    threads: int | None
    tasks_a_worker: int  # at once: while one ends, the others keep the batch full
    files_a_task: int

    @classmethod
    def sized(
        cls,
        machines: Sequence[dict[str, float]],
        files: int,
        device: str | None = None,
        workers: int | None = None,
        threads: int | None = None,
        may_grow: bool = False,
    ) -> Self:
        """A worker a GPU, or for every few cores. `machines` holds the resources of each node."""
        gpus = int(sum(machine.get("GPU", 0) for machine in machines))
        device = device or ("cuda" if gpus else "cpu")
        if device == "cuda":
            room, tasks, most_files = gpus, 8, 64
        else:
            cores = [int(machine["CPU"]) for machine in machines if machine.get("CPU")] or [1]
            share = min(cores) // math.ceil(workers / len(cores)) if workers else _CPU_THREADS
            threads = threads or max(1, min(share, *cores))
            room, tasks, most_files = sum(count // threads for count in cores), 4, 16
        workers = min(workers or room, files)
        if not 0 < workers <= room:
            each = "a GPU" if device == "cuda" else f"{threads} cores"
            shortage = f"Ray has room for {room} workers with {each} each"
            if not (workers and may_grow):
                raise DeviceError(f"{shortage}: change workers, threads or device")
            logging.getLogger("whisper_gpu").warning("%s; the rest wait for machines", shortage)
        tasks = min(tasks, math.ceil(files / workers))  # or the first to start would take them all
        # Larger tasks fill the batch better, but workers need several turns each to end together.
        turns = 4 if workers > 1 else 1
        files_a_task = min(most_files, math.ceil(files / (turns * workers * tasks)))
        return cls(workers, device, threads, tasks, files_a_task)


class Work(NamedTuple):
    """What every worker is told."""

    settings: dict[str, Any]  # the arguments of `Transcriber`
    recipe: Recipe
    plan: Plan | None = None  # for the usual files, which workers write; None for a table
    fp16: bool | None = None


def transcribe_all(recordings: Sequence[Recording], pool: Pool, work: Work) -> Iterator[pa.Table]:
    """One row of `rows.REPORT` for each recording, as they finish.

    A file that kills its worker takes its companions with it every time. So what is left after
    Ray's retries goes through again, a file at a time, and only the culprit fails.
    """
    left = {rows.printable(recording.path): recording for recording in recordings}
    for attempt in (pool, replace(pool, tasks_a_worker=1, files_a_task=1)):
        if left:
            for table in _through_ray(list(left.values()), attempt, work):
                if "refusal" in table.column_names:
                    raise WhisperError(table["refusal"][0].as_py())
                for path in table["path"].to_pylist():
                    del left[path]
                yield table
    yield rows.as_table((rows.failure_row(path, _LOST) for path in left), rows.REPORT)


def _through_ray(recordings: list[Recording], pool: Pool, work: Work) -> Iterator[pa.Table]:
    import ray.data

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.max_errored_blocks = -1  # the caller sees which rows never came
    context.execution_no_progress_timeout_s = -1  # a task of long recordings may take hours
    tasks = [
        {"recordings": json.dumps(recordings[start : start + pool.files_a_task])}
        for start in range(0, len(recordings), pool.files_a_task)
    ]
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        dataset = ray.data.from_items(tasks, override_num_blocks=len(tasks)).map_batches(
            Worker,
            fn_constructor_args=(work, pool.device, pool.threads),
            batch_size=1,
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(
                size=min(pool.workers, len(tasks)),
                max_concurrent_calls_per_actor=pool.tasks_a_worker,
                max_tasks_in_flight_per_actor=pool.tasks_a_worker,
                enable_true_multi_threading=True,
            ),
            max_task_retries=_RETRIES,
            **({"num_gpus": 1} if pool.device == "cuda" else {"num_cpus": pool.threads}),
        )
    yield from dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0)


class Worker(Transcriber):
    """The command's actor. A batch is one task, whose row lists its recordings.

    What must end the job comes back as a table with a `refusal`, since the job outlives a task
    that raises.
    """

    def __init__(self, work: Work, device: str, threads: int | None) -> None:
        import torch

        from whisper_gpu.api import hardware

        if threads:
            torch.set_num_threads(threads)
        self._work, self._refusal = work, ""
        try:
            by_fp16 = hardware.compute_type_for(work.fp16, torch.device(device))
            settings: dict[str, Any] = work.settings | {"device": device}
            settings["compute_type"] = settings.get("compute_type") or by_fp16
            super().__init__(**settings)
        except WhisperError as error:
            self._refusal = str(error)
        gc.freeze()  # or each full collection would walk torch's many objects

    def __call__(self, batch: pa.Table) -> pa.Table:
        import torch

        recordings = [Recording(*each) for each in json.loads(batch["recordings"][0].as_py())]
        if not self._refusal:
            schema = self._schema(rows.REPORT)
            try:
                audio = [self._storage.audio(recording.path) for recording in recordings]
                # A local file is looked at before the model opens it, and a remote one as it does.
                heard = [self._storage.source(a) if isinstance(a, str) else a for a in audio]
                results = self._transcribe(audio)
                return rows.as_table(map(self._settle, recordings, results, heard), schema)
            except OptionError as error:  # the options do not suit the model
                self._refusal = str(error)
            except torch.AcceleratorError:
                os._exit(1)  # CUDA does not recover within a process, and Ray starts another
            except Exception as error:  # raised, it would pass for the loss of the worker
                if len(recordings) > 1:
                    raise  # they come again one at a time, so that only the culprit fails
                return rows.as_table([self._settle(recordings[0], error)], schema)
        return pa.table({"refusal": [rows.printable(self._refusal)]})

    def _settle(
        self, recording: Recording, result: Transcript | BaseException, heard: object = None
    ) -> rows.Row:
        report: rows.Row = {"path": rows.printable(recording.path)}
        if isinstance(result, Transcript):
            try:
                source = heard.source() if isinstance(heard, Download) else heard
                report |= self._save(recording, result, cast(Source | None, source))
            except Exception as error:
                result = error
        return rows.result_row(result) | report

    def _save(self, recording: Recording, result: Transcript, source: Source | None) -> rows.Row:
        origin, plan = self._work.recipe.origin(result, source), self._work.plan
        remarks = [CHANGED] if source and not source.is_unchanged() else []
        if plan is None:
            return {"origin": json.dumps(origin), "remarks": remarks}
        store, name = self._storage.at(plan.folder), plan.name(recording, result.language)
        remarks.extend(plan.write(store, recording.subfolder, name, result, origin, remarks.append))
        # The driver has no use for the text.
        return {
            "remarks": list(map(rows.printable, remarks)),
            "text": "",
            "segments": [],
            "turns": [],
            "overlaps": [],
        }
