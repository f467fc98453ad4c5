"""The callable on its own. test_offline.py has it in a real pipeline."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.cli.stand_in import put
from tests.cluster import without_ray
from whisper_gpu import OptionError
from whisper_gpu.cluster import Transcriber


@pytest.fixture
def transcriber(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    without_ray.install(monkeypatch)
    put({"a.wav": "one"})
    return Transcriber("tiny")


@pytest.mark.parametrize("batch_format", [dict, pd.DataFrame, pa.table])
def test_results_join_the_rows_of_any_batch(transcriber, batch_format):
    batch = {"id": np.arange(3), "path": np.array(["gone.wav", "a.wav", None], dtype=object)}
    table = transcriber(batch_format(batch))
    assert table["id"].to_pylist() == [0, 1, 2]
    assert table["text"].to_pylist() == [None, "one", None]
    assert table["error"].is_valid().to_pylist() == [True, False, True]


@pytest.mark.parametrize(
    ("columns", "message"),
    [(["file"], "no column 'path'"), (["path", "text"], r"replace the columns \['text'\]")],
)
def test_columns_are_neither_guessed_nor_replaced(transcriber, columns, message):
    with pytest.raises(OptionError, match=message):
        transcriber(pa.table({name: ["a.wav"] for name in columns}))
