"""Tensors of any strides, seen as lines along their last axis.

A program takes a group of lines, and walks one part of their length a tile at a time. Sizes and
strides are run-time values, so a new shape seldom needs a new kernel. Offsets have 64 bits.
"""

from collections.abc import Sequence
from math import gcd, prod
from typing import Any, NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from .tiles import LineTile


class Multiple(NamedTuple):
    """An integer, and a factor of it that the compiler is told of.

    Wide accesses need one. Triton finds 16 by itself, but would read rows of 1500 one by one.
    """

    number: int
    factor: Any

    @classmethod
    def of(cls, number: int) -> "Multiple":
        return cls(number, tl.constexpr(gcd(number, 8) if number % 4 == 0 else 1))


@triton.jit
def known(multiple):
    return multiple.number // multiple.factor * multiple.factor


class Lines(NamedTuple):
    n_lines: Multiple
    length: Multiple
    sizes: Sequence[Multiple]  # of the axes that number the lines, the densest first
    n_parts: int
    part_tiles: int  # in each part


class View(NamedTuple):
    """How one tensor holds the lines."""

    pointer: Tensor
    step: Multiple  # along a line
    strides: Sequence[Multiple]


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
    part_tiles = triton.cdiv(length, n_parts * tile.length)
    lines = Lines(
        Multiple.of(prod(sizes)),
        Multiple.of(length),
        tuple(map(Multiple.of, sizes)),
        n_parts,
        part_tiles,
    )
    views = (
        View(tensor, Multiple.of(tensor.stride(-1)), tuple(map(Multiple.of, its_strides)))
        for tensor, its_strides in zip(tensors, strides, strict=True)
    )
    grid = (triton.cdiv(prod(sizes), tile.lines) * n_parts,)
    return grid, lines, [tuple(next(views) for _ in group) for group in groups]


@triton.jit
def known_lines(lines):
    """A kernel first passes its arguments through this and the next, which apply the factors.

    That also rids them of nested constants, which Triton 3.6 loses on entering a loop.
    """
    sizes = [known(size) for size in lines.sizes]
    return Lines(known(lines.n_lines), known(lines.length), sizes, lines.n_parts, lines.part_tiles)


@triton.jit
def known_views(views):
    return [
        View(view.pointer, known(view.step), [known(stride) for stride in view.strides])
        for view in views
    ]


@triton.jit
def share(lines, TILE: tl.constexpr):
    """This program's lines and its part of them, with where that part starts and ends."""
    program = tl.program_id(0)
    if TILE.axis == 1:  # Neighbours in the grid take neighbours in memory.
        group, part = program // lines.n_parts, program % lines.n_parts
    else:
        n_groups = tl.num_programs(0) // lines.n_parts
        group, part = program % n_groups, program // n_groups
    index = group.to(tl.int64) * TILE.lines + tl.arange(0, TILE.lines)
    start = part.to(tl.int64) * lines.part_tiles * TILE.length
    end = (part.to(tl.int64) + 1) * lines.part_tiles * TILE.length
    return index, part.to(tl.int64), start, tl.minimum(end, lines.length)


@triton.jit
def heads(view, lines, index, RAGGED: tl.constexpr = False):
    """Pointers to the first element of each line."""
    offsets = 0
    for axis in tl.static_range(len(lines.sizes) - 1):
        offsets += index % lines.sizes[axis] * view.strides[axis]
        index //= lines.sizes[axis]
    offsets += index * view.strides[len(lines.sizes) - 1]
    if RAGGED and len(lines.sizes) > 1:
        # Where Triton 3.6 sees no run of memory, it spreads a warp along the lines. Claiming runs
        # that have no alignment turns the warp across them, and widens no access.
        offsets = tl.max_contiguous(tl.multiple_of(offsets, 1), 2)
    return view.pointer + offsets


@triton.jit
def tile_at(lines, index, start, TILE: tl.constexpr):
    """The tile's places along the lines, how many of them exist, and the mask of what exists."""
    steps = tl.expand_dims(tl.arange(0, TILE.length), 1 - TILE.axis)
    count = tl.minimum(lines.length - start, TILE.length).to(tl.int32)
    inside = tl.expand_dims(index < lines.n_lines, TILE.axis) & (steps < count)
    return (start, steps), count, inside


@triton.jit
def elements(view, lines, index, places, TILE: tl.constexpr):
    start, steps = places
    firsts = heads(view, lines, index, TILE.ragged) + start * view.step
    return tl.expand_dims(firsts, TILE.axis) + steps.to(tl.int64) * view.step


@triton.jit
def read_sum(views, lines, index, places, inside, TILE: tl.constexpr):
    """The sum of the tensors' tiles, in float32. It is undefined outside the mask."""
    values = tl.load(elements(views[0], lines, index, places, TILE), inside).to(tl.float32)
    for each in tl.static_range(1, len(views)):
        values += tl.load(elements(views[each], lines, index, places, TILE), inside).to(tl.float32)
    return values
