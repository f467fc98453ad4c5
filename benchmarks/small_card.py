"""The defaults on a GPU that really has little memory, because another process holds the rest."""

import logging
import subprocess
import sys
import time
from collections.abc import Iterator
from logging.handlers import BufferingHandler

import torch

from benchmarks.memory import BEAM, as_from_a_file, decode_windows
from benchmarks.settings import Row, Settings
from whisper_gpu.engine import Engine

# What is left for this process, its CUDA context included. A card sold as "4 GB" has 4 GiB.
CARDS_GB = {"large-v3": 6, "turbo": 4, "tiny": 2}
WINDOWS, TOKENS = 24, 100

# Takes all but as many bytes as each line of its input says.
_NEIGHBOUR = """
import sys, torch
torch.cuda.set_device(sys.argv[1])
held = [torch.zeros(1, device="cuda")]
for line in sys.stdin:
    spare = torch.cuda.mem_get_info()[0] - int(line)
    held.append(torch.empty(max(0, spare >> 21 << 21), dtype=torch.uint8, device="cuda"))
    print(flush=True)
"""
_CRUMBS = 16 << 20  # bytes that the driver will not hand out


def measure(settings: Settings, shape: str) -> Iterator[Row]:
    """First on the small card. Then with all that is left of it taken away, after one window."""
    backend, card = settings.take_path(), CARDS_GB[shape]
    warnings = BufferingHandler(capacity=1000)
    logging.getLogger("whisper_gpu").addHandler(warnings)
    command = [sys.executable, "-c", _NEIGHBOUR, str(settings.device)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as neighbour:

        def leave(n_bytes: int) -> None:
            assert neighbour.stdin and neighbour.stdout
            neighbour.stdin.write(b"%d\n" % n_bytes)
            neighbour.stdin.flush()
            if not neighbour.stdout.readline():
                raise RuntimeError("the other process could not take the memory")

        assert not torch.cuda.is_initialized()
        leave(card * 10**9)
        checkpoint = as_from_a_file(settings, shape)
        for is_filled in (False, True):
            warnings.flush()
            engine = Engine(checkpoint, settings.device, settings.precision, backend=backend)
            if is_filled:
                decode_windows(engine, 1, TOKENS)
                leave(_CRUMBS)
            start = time.perf_counter()
            decode_windows(engine, WINDOWS, TOKENS)
            yield {
                "shape": shape,
                "windows": WINDOWS,
                "beam": BEAM,
                "card_gb": card,
                "filled": is_filled,
                "seconds": time.perf_counter() - start,
                "shrank": any("ran out of memory" in each.getMessage() for each in warnings.buffer),
            }
            engine.close()
