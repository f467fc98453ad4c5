"""The encoder's convolutions, as matrix products over patches that are never written out.

With time as the outer dimension, the three frames under the filter are one run of memory.
"""

import triton
import triton.language as tl
from torch import Tensor

from .common import dot, gelu
from .launcher import Launcher


@triton.jit
def patch_product(
    read: tl.constexpr,
    source,
    SHAPE: tl.constexpr,
    weight,
    outputs,
    inside,
    PATCHES: tl.constexpr,
    PATCH: tl.constexpr,
    STEP: tl.constexpr,
):
    """(PATCHES, outputs) of a convolution whose weight is (all outputs, PATCH).

    `read(source, SHAPE, taps)` gathers the (PATCHES, STEP) inputs that lie under those weights.
    """
    y = tl.zeros((PATCHES, outputs.shape[0]), tl.float32)
    for start in range(0, PATCH, STEP):
        taps = start + tl.arange(0, STEP)[None, :]
        patches = read(source, SHAPE, taps)
        filters = tl.load(
            weight + outputs[:, None] * PATCH + taps, inside[:, None] & (taps < PATCH), 0.0
        )
        y = dot(patches, filters.T, y)
    return y


@triton.jit
def read_frames(source, END: tl.constexpr, taps):
    x, first = source
    at = first + taps
    return tl.load(x + at, (at >= 0) & (at < END), 0.0)


@triton.jit
def conv_gelu_kernel(
    x,
    weight,
    bias,
    positions,
    out,
    TIME: tl.constexpr,
    INPUTS: tl.constexpr,
    N_OUTPUTS: tl.constexpr,
    STRIDE: tl.constexpr,
    FRAMES: tl.constexpr,
    OUTPUTS: tl.constexpr,
    STEP: tl.constexpr,
):
    PATCH: tl.constexpr = 3 * INPUTS
    OUT_TIME: tl.constexpr = (TIME + STRIDE - 1) // STRIDE
    outputs = tl.program_id(0) * OUTPUTS + tl.arange(0, OUTPUTS)
    frames = tl.program_id(1) * FRAMES + tl.arange(0, FRAMES)[:, None]
    window = tl.program_id(2).to(tl.int64)
    x += window * TIME * INPUTS
    inside = outputs < N_OUTPUTS

    source = (x, (frames * STRIDE - 1) * INPUTS)
    y = patch_product(
        read_frames, source, TIME * INPUTS, weight, outputs, inside, FRAMES, PATCH, STEP
    )
    y = gelu(y + tl.load(bias + outputs, inside)[None, :])
    at = frames * N_OUTPUTS + outputs[None, :]
    wanted = (frames < OUT_TIME) & inside[None, :]
    if positions is not None:
        y += tl.load(positions + at, wanted)
    tl.store(out + window * OUT_TIME * N_OUTPUTS + at, y, wanted)


def conv_gelu(
    gpu: Launcher,
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    stride: int,
    positions: Tensor | None = None,
) -> Tensor:
    windows, time, inputs = x.shape
    out = x.new_empty(windows, triton.cdiv(time, stride), len(weight))
    side = 256 // x.element_size()
    gpu.launch(
        conv_gelu_kernel,
        (triton.cdiv(len(weight), side), triton.cdiv(out.shape[1], side), windows),
        *(x, weight, bias, positions, out),
        TIME=time,
        INPUTS=inputs,
        N_OUTPUTS=len(weight),
        STRIDE=stride,
        FRAMES=side,
        OUTPUTS=side,
        STEP=side // 2,
        num_warps=8,
        num_stages=3,
    )
    return out
