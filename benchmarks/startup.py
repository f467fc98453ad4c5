"""The command from process start to exit, against a bare start of torch."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.settings import Row, Settings
from whisper_gpu.audio import SAMPLE_RATE, load_audio

SAMPLES = Path(__file__).parent.parent / "samples"
_COMMAND = "import sys; from whisper_gpu_cli.main import main; sys.exit(main())"
_TIMEOUT = 600  # seconds


class Command:
    """On one recording, with a kernel cache of its own that starts empty."""

    def __init__(self, settings: Settings, recording: Path) -> None:
        self._settings, self._recording = settings, recording
        self._folder = Path(tempfile.mkdtemp(dir=settings.scratch))

    def seconds(self) -> float:
        model = "--model", self._settings.model, "--device", self._settings.device
        outputs = tempfile.mkdtemp(dir=self._folder)
        return self._run(_COMMAND, self._recording, *model, "-o", outputs)

    def torch_seconds(self) -> float:
        bare = f"import torch; torch.zeros(1, device='{self._settings.device}').item()"
        return min(self._run(bare), self._run(bare))

    def _run(self, *arguments: object) -> float:
        command = [sys.executable, "-c", *map(str, arguments)]
        environment = os.environ | {"TRITON_CACHE_DIR": str(self._folder / "kernels")}
        start = time.perf_counter()
        subprocess.run(
            command, env=environment, stdout=subprocess.DEVNULL, timeout=_TIMEOUT, check=True
        )
        return time.perf_counter() - start


def measure(settings: Settings) -> Iterator[Row]:
    clip = settings.scratch / "clip.wav"
    speech = np.concatenate([load_audio(path) for path in sorted(SAMPLES.glob("*.wav"))])
    soundfile.write(clip, speech[: 10 * SAMPLE_RATE], SAMPLE_RATE)
    command = Command(settings, clip)
    baseline = {"baseline_seconds": command.torch_seconds()}
    yield {"cache": "cold", "seconds": command.seconds()} | baseline
    yield {"cache": "warm", "seconds": min(command.seconds(), command.seconds())} | baseline
