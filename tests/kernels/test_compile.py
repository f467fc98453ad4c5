"""What large-v3's kernels compile to on each card. No GPU is needed."""

import sys

import pytest

from tests.kernels.absent_card import CARDS, in_own_process

# Their operands pass through shared memory, a few steps ahead of the tensor cores.
PIPELINED = {"gemm_kernel", "conv_gelu_kernel", "encoder_attention_kernel"}
# These two ask for all that they will read at once, unless a program has several blocks to read.
ON_TENSOR_CORES = PIPELINED | {"few_rows_kernel", "cross_attention_kernel"}
UNUSED = {
    "float32": {"matvec_kernel", "few_rows_kernel", "round_rows_kernel"},
    "float16": {"round_rows_kernel"},
    "int8": {"norm_scales_kernel"},
}


@pytest.mark.parametrize("capability", CARDS)
def test_hot_kernels_suit_the_card(capability):
    # bfloat16 has the tiles of float16, so the card with the least room stands for the others.
    types = ["float16", "int8"] + ["bfloat16"] * (capability == 86)
    compiled = in_own_process("tests.kernels.compile_for", "hot", capability, *types)
    for compute_type, kernels in compiled.items():
        assert {kernel["name"] for kernel in kernels} > ON_TENSOR_CORES | {"matvec_kernel"}
        for kernel in kernels:
            which = compute_type, kernel
            assert kernel["shared_memory"] <= CARDS[capability].shared_memory, which
            assert kernel["spilled_bytes"] == 0, which
            assert kernel["wide_loads"], which
            assert kernel["tensor_cores"] or kernel["name"] not in ON_TENSOR_CORES, which
            assert kernel["pipelined"] or kernel["name"] not in PIPELINED, which
        assert any(k["pipelined"] for k in kernels if k["name"] == "cross_attention_kernel")


def defined_kernels():
    from whisper_gpu_kernels import fused

    modules = [module for name, module in sys.modules.items() if name.startswith(fused.__name__)]
    return {name for module in modules for name in vars(module) if name.endswith("_kernel")}


# The cards with the least shared memory, and Hopper, whose tiles are its own.
@pytest.mark.parametrize(
    ("capability", "compute_type"),
    [(86, "float16"), (86, "float32"), (89, "int8"), (90, "float16")],
)
def test_every_kernel_at_every_batch_size_fits_the_card(capability, compute_type):
    """Machine code is slow to make, so these stop once their shared memory is known."""
    compiled = in_own_process("tests.kernels.compile_for", "all", capability, compute_type)
    kernels = compiled[compute_type]
    assert [each for each in kernels if each[1] > CARDS[capability].shared_memory] == []
    assert {name for name, _ in kernels} == defined_kernels() - UNUSED[compute_type]
