"""Pieces that several kernels share."""

import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

from .. import caches, operations, rows

HEAD_SIZE = tl.constexpr(caches.HEAD_SIZE)
ROW_WORDS = tl.constexpr(rows.ROW_WORDS)
NORM_EPSILON = tl.constexpr(operations.NORM_EPSILON)
NEVER = tl.constexpr(float("-inf"))
LOG2_E = tl.constexpr(1.4426950408889634)  # for exp2, which is one instruction
SCORE_SCALE = tl.constexpr(caches.HEAD_SIZE**-0.5 * LOG2_E.value)


@triton.jit
def release_next(OVERLAP: tl.constexpr):
    """Let the next kernel start, so that it fetches its weights while this one works.

    A kernel that fills shared memory calls this after `await_inputs`: kernels that queue up
    further ahead only take room from those at work.
    """
    if OVERLAP:
        gdc_launch_dependents()


@triton.jit
def await_inputs(OVERLAP: tl.constexpr):
    """Wait for the kernel ahead, and so for all before it. Every program must call this.

    Until then a kernel may write nothing, and read only what was there before the decoder pass
    began: weights, the batch, the rows and earlier steps' cache entries.
    """
    if OVERLAP:
        gdc_wait()


@triton.jit
def arrives_last(counter, parties):
    """True in the last of `parties` programs to get here, which then sees what all have stored."""
    tl.debug_barrier()
    last = tl.atomic_add(counter, 1, sem="acq_rel") == parties - 1
    tl.store(counter, 0, mask=last)
    return last


@triton.jit
def pointer_to(address, dtype: tl.constexpr):
    """An allocation's address as a pointer. Stating its alignment makes accesses 16 bytes wide."""
    return tl.multiple_of(address.to(tl.pointer_type(dtype)), 16)


@triton.jit
def dot(a, b, total=None):
    """Without `ieee`, float32 operands would be rounded to TF32."""
    return tl.dot(
        a,
        b,
        total,
        input_precision="ieee",
        out_dtype=tl.int32 if a.dtype == tl.int8 else tl.float32,
    )


@triton.jit
def gelu(x):
    """x * Phi(x) to within 5e-7, in a third of the instructions that erf takes.

    The polynomial is a minimax fit of log2(Phi(-|x|)), and keeps falling past the fitted range.
    """
    size = tl.abs(x)
    log_tail = 0.00708455784 - 0.000473309524 * size
    log_tail = log_tail * size - 0.0518273818
    log_tail = log_tail * size - 0.459992443
    log_tail = log_tail * size - 1.15078785
    log_tail = log_tail * size - 1.00003762
    return tl.maximum(x, 0.0) - size * tl.exp2(log_tail)


@triton.jit
def centre(values, inside, count, AXIS: tl.constexpr):
    """The mean of the `count` values inside, and their distances from it. The rest must be zero."""
    mean = tl.sum(values, AXIS) / count
    return mean, tl.where(inside, values - tl.expand_dims(mean, AXIS), 0.0)


@triton.jit
def norm_scale(total, squares, count, epsilon=NORM_EPSILON):
    """A layer norm's factor, from a row's sum and its sum of squares.

    After `fold_norm`, this is all that is left of the norm.
    """
    mean = total / count
    return tl.rsqrt(tl.maximum(squares / count - mean * mean, 0.0) + epsilon)


@triton.jit
def exp_from_peak(values, AXIS: tl.constexpr):
    """The highest value, and exp(value - highest): the terms of a log-sum-exp, safe from overflow.

    An infinite peak is not subtracted, since that would give NaN.
    """
    peak = tl.max(values, AXIS)
    shift = tl.expand_dims(tl.where(tl.abs(peak) == -NEVER, 0.0, peak), AXIS)
    return peak, tl.exp2((values - shift) * LOG2_E)


@triton.jit
def attend(q, k, v, visible, peak, mass, mixed):
    """One block of an online softmax: q is (queries, 64), k and v are (keys, 64).

    `peak` is the highest score so far, and `mass` and `mixed` are sums relative to it.
    """
    weights, fade, peak, mass = weigh(dot(q, k.T), visible, peak, mass)
    return peak, mass, dot(weights.to(v.dtype), v, mixed * fade[:, None])


@triton.jit
def weigh(scores, visible, peak, mass):
    """A block's softmax weights, the factor on what came before it, and the new peak and mass."""
    if visible is not None:
        scores = tl.where(visible[None, :], scores, NEVER)
    new_peak = tl.maximum(peak, tl.max(scores, 1) * SCORE_SCALE)
    weights = tl.exp2(scores * SCORE_SCALE - new_peak[:, None])
    fade = tl.exp2(peak - new_peak)
    return weights, fade, new_peak, mass * fade + tl.sum(weights, 1)
