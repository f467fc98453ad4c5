"""Compiling for a GPU that is not here, and reading what came out."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

from triton import knobs
from triton.backends.compiler import GPUTarget
from triton.runtime import driver

from whisper_gpu_kernels.target import SHARED_MEMORY, Target

# An A100, an RTX 3090, an RTX 4090, an H100, a B200 and an RTX 5090.
MULTIPROCESSORS = {80: 108, 86: 82, 89: 128, 90: 132, 100: 148, 120: 170}
CARDS = {each: Target(each, count, SHARED_MEMORY[each]) for each, count in MULTIPROCESSORS.items()}

TENSOR_CORES = re.compile(r"mma\.sync|wgmma\.mma_async|tcgen05\.mma")
ASYNCHRONOUS_WIDE_LOAD = re.compile(
    r"cp\.async\.bulk\.tensor|cp\.async\.c[ag]\.shared\S* .*, 0x10\b"
)
WIDE_LOAD = re.compile(r"ld\.global\S*\.v[24]\.b(32|64)|cp\.async")


def pretend(target):
    absent = mock.Mock(spec=["get_current_device", "get_current_stream", "get_current_target"])
    absent.get_current_device.return_value = target.capability
    absent.get_current_target.return_value = GPUTarget("cuda", target.capability, 32)
    driver.set_active(absent)


def facts(kernel):
    """What a test asks of a kernel that was compiled to machine code."""
    ptx = kernel.asm["ptx"]
    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        cubin.write(kernel.asm["cubin"])
        cubin.flush()
        command = [knobs.nvidia.cuobjdump.path, "--dump-resource-usage", cubin.name]
        usage = subprocess.check_output(command, text=True)
    return {
        "name": kernel.name,
        "shared_memory": kernel.metadata.shared,
        "registers": int(re.search(r"REG:(\d+)", usage)[1]),
        "spilled_bytes": int(re.search(r"STACK:(\d+)", usage)[1]),
        "tensor_cores": bool(TENSOR_CORES.search(ptx)),
        "wide_loads": bool(WIDE_LOAD.search(ptx)),
        "pipelined": bool(ASYNCHRONOUS_WIDE_LOAD.search(ptx)),
    }


def in_own_process(module, *arguments):
    """The JSON that a module prints. Triton chooses between interpreting and compiling at import.

    A warning from any library is an error there.
    """
    environment = os.environ | {"TRITON_INTERPRET": "0", "CUDA_VISIBLE_DEVICES": ""}
    environment.pop("TRITON_OVERRIDE_ARCH", None)
    command = [sys.executable, "-W", "error", "-m", module, *map(str, arguments)]
    root = Path(__file__).parents[2]
    return json.loads(subprocess.check_output(command, cwd=root, env=environment))
