"""Every kernel that the largest model launches compiles for each card, and fits it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# Multiprocessors, and the bytes of shared memory that one program may use.
CARDS = {
    80: (108, 166912),
    86: (84, 101376),
    89: (128, 101376),
    90: (132, 232448),
    120: (170, 101376),
}
# Machine code is slow to make, so the others get that far only on a machine with a GPU.
ALWAYS_ASSEMBLED = 90, "float16"
UNUSED = {
    "float32": {"matvec_kernel", "few_rows_kernel", "round_rows_kernel"},
    "float16": {"round_rows_kernel"},
    "int8": {"norm_scales_kernel"},
}


def defined_kernels():
    from whisper_gpu_kernels import fused

    modules = [module for name, module in sys.modules.items() if name.startswith(fused.__name__)]
    return {name for module in modules for name in vars(module) if name.endswith("_kernel")}


# 8.9 is 8.6 with float8, which only int8 uses.
@pytest.mark.parametrize(
    ("capability", "dtype"),
    [
        *((each, "float16") for each in (80, 86, 90, 120)),
        *((86, "float32"), (86, "int8"), (89, "int8")),
    ],
)
def test_kernels_fit_the_card(capability, dtype, device):
    _, shared_memory = CARDS[capability]
    is_assembled = device.type == "cuda" or (capability, dtype) == ALWAYS_ASSEMBLED
    last_stage = "machine-code" if is_assembled else "allocation"
    arguments = map(str, (capability, *CARDS[capability], "large-v3", dtype, last_stage))
    # Its own process, because Triton chooses between interpreting and compiling at import.
    environment = os.environ | {"TRITON_INTERPRET": "0", "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-m", "tests.kernels.compile_for", *arguments]
    output = subprocess.check_output(command, cwd=ROOT, env=environment)
    compiled = json.loads(output)
    assert [(name, needs) for name, needs in compiled if needs > shared_memory] == []
    assert {name for name, _ in compiled} == defined_kernels() - UNUSED[dtype]
