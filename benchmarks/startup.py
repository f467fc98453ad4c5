"""The command on a 10 s clip, from process start to exit, against a bare start of torch."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.settings import Row, Settings
from whisper_gpu.audio import SAMPLE_RATE, load_audio

_SAMPLES = Path(__file__).parent.parent / "samples"
_COMMAND = "import sys; from whisper_gpu_cli.main import main; sys.exit(main())"
_TIMEOUT = 120  # seconds


def measure(settings: Settings) -> Iterator[Row]:
    folder = settings.scratch / "startup"
    folder.mkdir()
    clip = folder / "clip.wav"
    speech = np.concatenate([load_audio(path) for path in sorted(_SAMPLES.glob("*.wav"))])
    soundfile.write(clip, speech[: 10 * SAMPLE_RATE], SAMPLE_RATE)
    environment = os.environ | {"TRITON_CACHE_DIR": str(folder / "kernels")}

    def run(*arguments: object) -> float:
        command = [sys.executable, "-c", *map(str, arguments)]
        start = time.perf_counter()
        subprocess.run(
            command, env=environment, stdout=subprocess.DEVNULL, timeout=_TIMEOUT, check=True
        )
        return time.perf_counter() - start

    bare = f"import torch; torch.zeros(1, device='{settings.device}').item()"
    ours = _COMMAND, clip, "--model", settings.model, "--device", settings.device, "-o", folder
    baseline = min(run(bare), run(bare))
    yield {"cache": "cold", "seconds": run(*ours), "baseline_seconds": baseline}
    yield {"cache": "warm", "seconds": min(run(*ours), run(*ours)), "baseline_seconds": baseline}
