"""Convolutions, as the encoder's matrix product over patches that are never written out.

The product wants channels last, so other inputs and weights are first copied into that order.
"""

from math import prod
from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from ...fused.launcher import Launcher
from ...fused.stem import patch_product
from ..window import Slide, SlidingWindow
from . import tiles
from .elementwise import contiguous
from .lines import Multiple, known
from .sliding import activate, corners_of, index_type, under_taps


class Filter(NamedTuple):
    """What a kernel is compiled for. The image's size is not part of it."""

    outputs: int
    inputs: int
    taps: int
    slides: tuple[Slide, ...]


@triton.jit
def read_patches(source, FILTER: tl.constexpr, columns):
    """A patch's columns run over the taps, and within each over the channels."""
    pointers, corners, exists, sizes = source
    taps, channels = columns // FILTER.inputs, columns % FILTER.inputs
    offset, inside = under_taps(corners, taps, exists & (taps < FILTER.taps), sizes, FILTER)
    return tl.load(pointers + (offset * FILTER.inputs + channels), inside, 0.0)


@triton.jit
def conv_kernel(
    x,
    weight,
    bias,
    out,
    n_images,
    sizes,
    positions,
    image_pixels,
    out_pixels,
    FILTER: tl.constexpr,
    ACTIVATION: tl.constexpr,
    CHANNELS_LAST: tl.constexpr,
    INDEX: tl.constexpr,
    TILE: tl.constexpr,
):
    area = known(out_pixels)
    n_pixels = tl.cast(n_images, INDEX) * area
    GROUPS: tl.constexpr = (FILTER.outputs + TILE.outputs - 1) // TILE.outputs
    program = tl.program_id(0).to(INDEX)
    outputs = program % GROUPS * TILE.outputs + tl.arange(0, TILE.outputs)
    pixels = program // GROUPS * TILE.pixels + tl.arange(0, TILE.pixels)[:, None]
    wanted = outputs < FILTER.outputs
    images, offset, corners = corners_of(pixels, sizes, positions, FILTER)
    pointers = x + (images * image_pixels + offset) * FILTER.inputs
    source = (pointers, corners, pixels < n_pixels, sizes)
    PATCH: tl.constexpr = FILTER.taps * FILTER.inputs
    y = patch_product(
        read_patches, source, FILTER, weight, outputs, wanted, TILE.pixels, PATCH, TILE.step
    )

    if bias is not None:
        y += tl.load(bias + outputs, wanted).to(tl.float32)[None, :]
    if CHANNELS_LAST:
        at = pixels * FILTER.outputs + outputs[None, :]
    else:
        at = (pixels // area * FILTER.outputs + outputs[None, :]) * area + pixels % area
    tl.store(out + at, activate(y, ACTIVATION), (pixels < n_pixels) & wanted[None, :])


def conv(
    gpu: Launcher,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    window: SlidingWindow,
    activation: str | None,
    out: Tensor,
) -> None:
    tile = tiles.for_conv(gpu.target, weight)
    outputs, inputs = weight.shape[:2]
    area = prod(window.positions)
    gpu.launch(
        conv_kernel,
        (triton.cdiv(outputs, tile.outputs) * triton.cdiv(len(x) * area, tile.pixels),),
        *(contiguous(gpu, each.movedim(1, -1)) for each in (x, weight)),
        *(None if bias is None else bias.contiguous(), out, len(x)),
        *(window.sizes, window.positions, prod(window.sizes), Multiple.of(area)),
        FILTER=Filter(outputs, inputs, prod(window.taps), window.slides),
        ACTIVATION=activation,
        CHANNELS_LAST=not out.is_contiguous(),
        INDEX=index_type(x, weight, out),
        TILE=tile,
        num_warps=tile.warps,
        num_stages=tile.stages,
    )
