"""What an operation needs to know of a line: a few float32 numbers that combine in any order.

The kinds "sum", "prod", "min", "max" and "min_max" are what they say. The others are:

- "moments": the count, a pivot near the mean, and the sums of x - pivot and of its square.
- "exp": the peak, and the sum of exp(x - peak) less the peak's own 1.
- "exact_exp": the same, but the 1 is never added, so that it cannot round a tiny sum away.
"""

import triton
import triton.language as tl

from ...fused.common import NEVER, centre, exp_from_peak

KEEP_NAN = tl.constexpr(tl.PropagateNan.ALL)
N_NUMBERS = {"min_max": 2, "moments": 4, "exp": 2, "exact_exp": 2}  # where it is not 1


@triton.jit
def summarise(values, inside, count, KIND: tl.constexpr, AXIS: tl.constexpr):
    """The summary of the `count` values of each line that are inside."""
    if KIND == "moments":
        pivot, distances = centre(tl.where(inside, values, 0.0), inside, tl.maximum(count, 1), AXIS)
        counts = tl.zeros_like(pivot) + count
        summary = (counts, pivot, tl.sum(distances, AXIS), tl.sum(distances * distances, AXIS))
    elif KIND == "exp":
        peak, terms = exp_from_peak(tl.where(inside, values, NEVER), AXIS)
        summary = (peak, tl.sum(terms, AXIS) - 1)
    elif KIND == "exact_exp":
        summary = combine((values, tl.zeros_like(values)), inside, KIND, AXIS)
    else:
        summary = combine((values, values), inside, KIND, AXIS)
    return summary


@triton.jit
def combine(parts, inside, KIND: tl.constexpr, AXIS: tl.constexpr):
    """One summary from those along an axis that are inside."""
    if KIND == "sum":
        summary = (tl.sum(tl.where(inside, parts[0], 0.0), AXIS),)
    elif KIND == "prod":
        summary = (tl.reduce(tl.where(inside, parts[0], 1.0), AXIS, multiply),)
    elif KIND == "min":
        summary = (-greatest(-parts[0], inside, AXIS),)
    elif KIND == "max":
        summary = (greatest(parts[0], inside, AXIS),)
    elif KIND == "min_max":
        summary = (-greatest(-parts[0], inside, AXIS), greatest(parts[1], inside, AXIS))
    elif KIND == "exp" or KIND == "exact_exp":
        peaks, rests = tl.where(inside, parts[0], NEVER), tl.where(inside, parts[1], 0.0)
        peak, terms = exp_from_peak(peaks, AXIS)
        on_top = peaks == tl.expand_dims(peak, AXIS)
        ties = tl.sum(on_top.to(tl.float32), AXIS) - 1
        summary = (peak, tl.sum(tl.where(on_top, rests, (1 + rests) * terms), AXIS) + ties)
    else:
        counts, pivots, totals, squares = [tl.where(inside, part, 0.0) for part in parts]
        count = tl.sum(counts, AXIS)
        pivot = tl.sum(counts * pivots + totals, AXIS) / tl.maximum(count, 1)
        totals, squares = shifted(counts, pivots - tl.expand_dims(pivot, AXIS), totals, squares)
        summary = (count, pivot, tl.sum(totals, AXIS), tl.sum(squares, AXIS))
    return summary


@triton.jit
def merge(a, b, KIND: tl.constexpr):
    """`combine` for two summaries, within each thread."""
    if KIND == "sum":
        summary = (a[0] + b[0],)
    elif KIND == "prod":
        summary = (a[0] * b[0],)
    elif KIND == "min":
        summary = (tl.minimum(a[0], b[0], KEEP_NAN),)
    elif KIND == "max":
        summary = (tl.maximum(a[0], b[0], KEEP_NAN),)
    elif KIND == "min_max":
        summary = (tl.minimum(a[0], b[0], KEEP_NAN), tl.maximum(a[1], b[1], KEEP_NAN))
    elif KIND == "exp" or KIND == "exact_exp":
        fade = tl.where(a[0] == b[0], 1.0, tl.exp(-tl.abs(a[0] - b[0])))
        rest = tl.where(a[0] > b[0], a[1] + (1 + b[1]) * fade, b[1] + (1 + a[1]) * fade)
        summary = (tl.maximum(a[0], b[0]), rest)
    else:
        total, squares = shifted(b[0], b[1] - a[1], b[2], b[3])
        summary = (a[0] + b[0], a[1], a[2] + total, a[3] + squares)
    return summary


@triton.jit
def shifted(count, shift, total, squares):
    """The sum and the sum of squares of `count` values, once `shift` is added to each."""
    moved = total + count * shift
    return moved, squares + shift * (total + moved)


@triton.jit
def multiply(a, b):
    return a * b


@triton.jit
def greatest(values, inside, AXIS: tl.constexpr):
    """`tl.max` passes over NaN, where torch and ONNX return it."""
    values = tl.where(inside, values, NEVER)
    size = tl.sum(tl.abs(values), AXIS)
    return tl.where(size != size, size, tl.max(values, AXIS))


@triton.jit
def log1p(x):
    """log(1 + x), corrected for what the sum rounded away."""
    rounded = 1 + x
    return tl.where(rounded == 1, x, tl.log(rounded) * (x / (rounded - 1)))
