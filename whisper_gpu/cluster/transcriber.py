"""The callable that Ray Data runs in each actor."""

import os
from collections.abc import Iterable, Iterator
from typing import Any, cast

import pyarrow as pa

import whisper_gpu
from whisper_gpu.cluster import rows
from whisper_gpu.cluster.storage import Storage, StorageOptions
from whisper_gpu.errors import OptionError
from whisper_gpu.options import Options
from whisper_gpu.transcript import Transcript


class Transcriber:
    """For `Dataset.map_batches`: loads a model once, and adds a result to each row of a batch.

    Any number of threads may call it at once, and their recordings share the model's batches.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        column: str = "path",
        storage_options: StorageOptions | None = None,
        device: str | None = None,
        download_root: str | os.PathLike[str] | None = None,
        compute_type: Any = None,
        batch_size: int | None = None,
        max_memory: int | str | None = None,
        backend: Any = None,
        speaker_models: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> None:
        """
        Args:
            model: As for `load_model`, like `device` and the six arguments after it.
            column: The column that holds each recording's path, URL or encoded bytes.
            storage_options: By a URL's scheme, the arguments of its filesystem, such as
                `{"s3": {"region": "eu-west-1"}}`.
            options: As for `transcribe`, such as `language` and `word_timestamps`.
        """
        checked = Options.parse(**options)  # a wrong option should not cost a download
        task, self._diarize = checked.task, checked.diarize
        from whisper_gpu.api import devices, hardware

        self._column, self._options, self._storage = column, options, Storage(storage_options)
        self._model = whisper_gpu.load_model(
            hardware.default_model(devices.choose_device(device), task) if model is None else model,
            device,
            download_root,
            compute_type=compute_type,
            batch_size=batch_size,
            max_memory=max_memory,
            backend=backend,
            repeatable=True,
            speaker_models=speaker_models,
        )
        if self._diarize:  # missing weights end the job, and do not fail each recording
            self._model.prepare(diarize=True)

    def __call__(self, batch: Any) -> pa.Table:
        """The batch, in any `batch_format`, with the result's columns after its own."""
        from ray.data.block import BlockAccessor

        table = BlockAccessor.for_block(BlockAccessor.batch_to_block(batch)).to_arrow()
        names = table.column_names
        if self._column not in names:
            raise OptionError(f"there is no column {self._column!r}: set column to one of {names}")
        schema = self._schema(rows.RESULT)
        if taken := [name for name in names if name in schema.names]:
            raise OptionError(f"results would replace the columns {taken}: rename them first")
        results = self._transcribe(
            self._storage.audio(value) if isinstance(value, str) else value
            for value in table[self._column].to_pylist()
        )
        added = rows.as_table(map(rows.result_row, results), schema)
        return pa.table([*table.columns, *added.columns], [*names, *added.column_names])

    def _schema(self, plain: pa.Schema) -> pa.Schema:
        return rows.with_speakers(plain) if self._diarize else plain

    def _transcribe(self, sources: Iterable[Any]) -> Iterator[Transcript | BaseException]:
        """A transcript or a failure for each, in order. What would fail them all is raised."""
        import torch

        inputs = ({"audio": source} for source in sources)
        with self._model.transcribe_many(inputs, **self._options) as outcomes:
            for outcome in outcomes:
                if isinstance(outcome.error, OptionError | torch.AcceleratorError):
                    raise outcome.error
                yield outcome.error or cast(Transcript, outcome.result)
