import itertools
import json

import pytest

from tests.formats.saved import Converted, cues_of
from whisper_gpu_cli.main import main


@pytest.fixture
def convert(tmp_path, capsys):
    """Runs the command on bytes, or on data that it first saves as JSON.

    No cue is lengthened to be read, so the cues show the times that were found for the words.
    """
    numbers = itertools.count()

    def run(data, *flags):
        path = tmp_path / f"{next(numbers)}.json"
        path.write_bytes(data if isinstance(data, bytes) else json.dumps(data).encode())
        status = main(["convert", str(path), "-o", str(tmp_path), "--max_cps", "None", *flags])
        cues = [] if status else cues_of(path.with_suffix(".srt"))
        return Converted(status, capsys.readouterr().err, cues)

    return run
