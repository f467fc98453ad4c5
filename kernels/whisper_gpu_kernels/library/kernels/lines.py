"""Tensors of any strides, seen as lines along their last axis.

A program takes a group of lines, and walks one part of their length a tile at a time. Sizes and
strides are run-time values, so a new shape seldom needs a new kernel. Offsets have 64 bits.

Only aligned memory can be moved 16 bytes at a time. So a line that starts or ends elsewhere is
peeled: the tiles walk its aligned body, and one more small tile takes both of its edges.
"""

from collections.abc import Sequence
from functools import cache
from math import gcd, prod
from typing import Any, NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from ...fused.common import pointer_to
from .tiles import VECTOR_BYTES, LineTile

_constant = cache(tl.constexpr)  # Triton finds its compiled kernel sooner by the same objects


class Multiple(NamedTuple):
    """An integer, and a factor of it that the compiler is told of.

    Wide accesses need one. Triton finds 16 by itself, but would read rows of 1500 one by one.
    """

    number: int
    factor: Any

    @classmethod
    def of(cls, number: int) -> "Multiple":
        return cls(number, _constant(gcd(number, 8) if number % 4 == 0 else 1))


@triton.jit
def known(multiple):
    return multiple.number // multiple.factor * multiple.factor


class Lines(NamedTuple):
    n_lines: Multiple
    length: Multiple
    sizes: tuple[Multiple, ...]  # of the axes that number the lines, the densest first
    n_tiles: int
    n_parts: int
    part_tiles: int  # in each part


class View(NamedTuple):
    """How one tensor holds the lines."""

    pointer: Tensor
    step: Multiple  # along a line
    strides: tuple[Multiple, ...]
    in_step: Any  # a constant: peeling the first tensor's lines aligns these too


def merged_axes(tensors: Sequence[Tensor], axes: range) -> list[list[int]]:
    """The fewest axes that cover `axes`, each as its size and then every tensor's stride.

    They come in the first tensor's memory order, the densest first. There is at least one.
    """
    found = ([tensors[0].shape[axis], *(each.stride(axis) for each in tensors)] for axis in axes)
    merged: list[list[int]] = []
    for size, *strides in sorted(found, key=lambda axis: (axis[1] == 0, axis[1])):
        if merged and strides == [merged[-1][0] * stride for stride in merged[-1][1:]]:
            merged[-1][0] *= size
        elif size != 1:
            merged.append([size, *strides])
    return merged or [[1, *(0 for _ in tensors)]]


def arrange(
    tile: LineTile, n_parts: int, *groups: Sequence[Tensor]
) -> tuple[tuple[int], Lines, list[tuple[View, ...]]]:
    """The grid, the lines, and a view of each tensor. The first tensor gives the length."""
    tensors = [tensor for group in groups for tensor in group]
    *leading, length = tensors[0].shape
    sizes, *strides = zip(*merged_axes(tensors, range(len(leading))), strict=True)
    lines = Lines(
        Multiple.of(prod(sizes)),
        Multiple.of(length),
        tuple(map(Multiple.of, sizes)),
        tile.count(length),
        n_parts,
        triton.cdiv(tile.count(length), n_parts),
    )
    views = (
        View(
            tensor,
            Multiple.of(tensor.stride(-1)),
            tuple(map(Multiple.of, its_strides)),
            _constant(int(tile.peel > 0 and _in_step(tensor, tensors[0]))),
        )
        for tensor, its_strides in zip(tensors, strides, strict=True)
    )
    grid = (triton.cdiv(prod(sizes), tile.lines) * n_parts,)
    return grid, lines, [tuple(next(views) for _ in group) for group in groups]


def _in_step(tensor: Tensor, first: Tensor) -> bool:
    """Whether `tensor` is aligned at every element where `first` is."""
    gaps = [tensor.data_ptr() - first.data_ptr()] + [
        tensor.stride(axis) * tensor.element_size() - first.stride(axis) * first.element_size()
        for axis, size in enumerate(first.shape)
        if size > 1
    ]
    return all(gap % VECTOR_BYTES == 0 for gap in gaps)


@triton.jit
def share(lines, TILE: tl.constexpr):
    """This program's lines, which of them exist, its part, and that part's range of tiles."""
    program = tl.program_id(0)
    if TILE.axis == 1:  # Neighbours in the grid take neighbours in memory.
        group, part = program // lines.n_parts, program % lines.n_parts
    else:
        n_groups = tl.num_programs(0) // lines.n_parts
        group, part = program % n_groups, program // n_groups
    index = group.to(tl.int64) * TILE.lines + tl.arange(0, TILE.lines)
    first = part * lines.part_tiles
    end = tl.minimum(first + lines.part_tiles, lines.n_tiles)
    return index, index < known(lines.n_lines), part, first, end


@triton.jit
def locate(views, lines, index, TILE: tl.constexpr):
    """For each view, pointers to the lines' first elements, and the step along them.

    Use the views no further inside a loop: there, Triton 3.6 loses the constants nested in them.
    """
    return [(heads(view, lines.sizes, index, TILE), known(view.step)) for view in views]


@triton.jit
def heads(view, sizes, index, TILE: tl.constexpr):
    offsets = 0
    for axis in tl.static_range(len(sizes) - 1):
        offsets += index % known(sizes[axis]) * known(view.strides[axis])
        index //= known(sizes[axis])
    offsets += index * known(view.strides[len(sizes) - 1])
    if TILE.ragged and len(sizes) > 1:
        # Where Triton 3.6 sees no run of memory, it spreads a warp along the lines. Claiming runs
        # that have no alignment turns the warp across them, and widens no access.
        offsets = tl.max_contiguous(tl.multiple_of(offsets, 1), 2)
    return view.pointer + offsets


class LineExtent(NamedTuple):
    """Of a program's lines. `skip` and `body` have a value for each line if those are peeled."""

    exists: Any
    skip: Any  # elements before the body
    body: Any  # its length
    length: Any


@triton.jit
def extent_of(located, lines, exists, TILE: tl.constexpr):
    """The first tensor decides where the lines are peeled."""
    skip, length = 0, known(lines.length)
    body = length
    if TILE.peel > 0:
        ELEMENT_BYTES: tl.constexpr = located[0][0].dtype.element_ty.primitive_bitwidth // 8
        skip = -(located[0][0].to(tl.int64) // ELEMENT_BYTES) & (TILE.peel - 1)
        body = (length - skip) // TILE.peel * TILE.peel
    return LineExtent(exists, skip, body, length)


@triton.jit
def bodies_of(located, views, extent, TILE: tl.constexpr):
    """`located`, moved on to the lines' bodies."""
    bodies = ()
    for each in tl.static_range(len(views)):
        pointers, step = located[each]
        if TILE.peel > 0:
            pointers += extent.skip * step
            if views[each].in_step:
                # The rounding changes nothing, but without it Triton 3.9 drops the alignment.
                address = pointers.to(tl.int64) >> 4 << 4
                pointers = pointer_to(address, pointers.dtype.element_ty)
        bodies += ((pointers, step),)
    return bodies


class Spot(NamedTuple):
    """Where a tile lies along its lines: at `start` plus each of `steps`."""

    start: Any
    steps: Any
    count: Any  # of the elements that a line has there
    within: Any  # the line's length
    inside: Any  # the tensor


@triton.jit
def body_spot(extent, tile, TILE: tl.constexpr):
    start = tl.cast(tile, tl.int64) * TILE.length
    steps = tl.expand_dims(tl.arange(0, TILE.length), 1 - TILE.axis)
    count = tl.maximum(tl.minimum(extent.body - start, TILE.length), 0).to(tl.int32)
    within = steps < (count[:, None] if TILE.peel > 0 else count)
    return Spot(start, steps, count, within, within & tl.expand_dims(extent.exists, TILE.axis))


@triton.jit
def edge_spot(extent, part, TILE: tl.constexpr):
    """Only the first part of a line takes the edges. In the others, this is empty."""
    slots = tl.arange(0, 2 * TILE.peel)[None, :]
    is_front = slots < TILE.peel
    steps = tl.where(is_front, slots, (extent.skip + extent.body)[:, None] + slots - TILE.peel)
    is_first = 1 - tl.minimum(part, 1)
    within = steps < tl.where(is_front, extent.skip[:, None], extent.length) * is_first
    count = (extent.length - extent.body).to(tl.int32) * is_first
    return Spot(0, steps, count, within, within & extent.exists[:, None])


@triton.jit
def elements(one, spot, TILE: tl.constexpr):
    pointers, step = one
    return tl.expand_dims(pointers + spot.start * step, TILE.axis) + spot.steps.to(tl.int64) * step


@triton.jit
def read_sum(located, spot, TILE: tl.constexpr, EVICT: tl.constexpr = None):
    """The sum of the tensors' tiles, in float32. It is undefined outside the tensors."""
    tiles = [
        tl.load(elements(one, spot, TILE), spot.inside, eviction_policy=EVICT) for one in located
    ]
    values = tiles[0].to(tl.float32)
    for each in tl.static_range(1, len(tiles)):
        values += tiles[each].to(tl.float32)
    return values
