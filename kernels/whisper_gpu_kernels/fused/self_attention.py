"""One query attending to its own text, at 256 bytes a position and head in float16.

A step gathers earlier positions from whichever beam's cache holds them. A prefill finds them among
the queries before this one.
"""

import triton
import triton.language as tl
from torch import Tensor

from ..batch import Batch
from .common import HEAD_SIZE, NEVER, ROW_WORDS, SCORE_SCALE, await_inputs, pointer_to, release_next
from .launcher import Launcher


@triton.jit
def load_earlier(keys, values, ancestry, stride, start, end, BLOCK: tl.constexpr):
    """Positions from `start`. `stride` is between beams or, with no `ancestry`, positions."""
    positions = start + tl.arange(0, BLOCK)
    visible = positions < end
    if ancestry is None:
        at = positions * stride
    else:
        at = tl.load(ancestry + positions, visible, 0) * stride + positions * HEAD_SIZE
    at = at[:, None] + tl.arange(0, HEAD_SIZE)[None, :]
    return tl.load(keys + at, visible[:, None], 0.0), tl.load(values + at, visible[:, None], 0.0)


@triton.jit
def absorb(q, k, v, n_visible, peak, mass, mixed):
    """`common.attend` for a single query, which tensor cores would not speed up."""
    scores = tl.where(tl.arange(0, k.shape[0]) < n_visible, tl.sum(k * q[None, :], 1), NEVER)
    new_peak = tl.maximum(peak, tl.max(scores))
    weights, fade = tl.exp2(scores - new_peak), tl.exp2(peak - new_peak)
    return new_peak, mass * fade + tl.sum(weights), mixed * fade + tl.sum(weights[:, None] * v, 0)


@triton.jit(do_not_specialize=["layer"])
def self_attention_kernel(
    qkv,
    queries,
    rows,
    out,
    layer,
    HEADS: tl.constexpr,
    PREFILL: tl.constexpr,
    BLOCK: tl.constexpr,
    OVERLAP: tl.constexpr,
):
    release_next(OVERLAP)
    STATE: tl.constexpr = HEADS * HEAD_SIZE
    query, head = tl.program_id(0), tl.program_id(1)
    qkv += query * 3 * STATE + head * HEAD_SIZE
    address = tl.load(queries.self_cache + query)
    beam_stride = tl.load(queries.capacity + query).to(tl.int32) * HEAD_SIZE
    head_stride = tl.load(queries.width + query) * beam_stride
    keys = pointer_to(address, qkv.dtype.element_ty) + (layer * 2 * HEADS + head) * head_stride
    values = keys + HEADS * head_stride
    own = tl.load(queries.beam + query) * beam_stride

    if PREFILL:
        position, keeps = tl.load(queries.position + query).to(tl.int32), address != 0
        first = qkv - position * 3 * STATE
        await_inputs(OVERLAP)
        k, v = load_earlier(first + STATE, first + 2 * STATE, None, 3 * STATE, 0, position, BLOCK)
    else:
        row = tl.load(queries.row + query) * ROW_WORDS
        keeps = tl.load(rows.live + row) != 0
        position = tl.where(keeps, tl.load(rows.position + row), 0)
        k, v = load_earlier(keys, values, rows.ancestry + row, beam_stride, 0, position, BLOCK)
        await_inputs(OVERLAP)

    columns = tl.arange(0, HEAD_SIZE)
    q = tl.load(qkv + columns).to(tl.float32) * SCORE_SCALE
    own_k, own_v = tl.load(qkv + STATE + columns), tl.load(qkv + 2 * STATE + columns)
    peak, mass, mixed = absorb(q, k, v, position, tl.sum(q * own_k), 1.0, own_v.to(tl.float32))
    for start in tl.range(BLOCK, position, BLOCK, num_stages=1):
        if PREFILL:
            k, v = load_earlier(
                first + STATE, first + 2 * STATE, None, 3 * STATE, start, position, BLOCK
            )
        else:
            k, v = load_earlier(
                keys, values, rows.ancestry + row, beam_stride, start, position, BLOCK
            )
        peak, mass, mixed = absorb(q, k, v, position - start, peak, mass, mixed)

    tl.store(out + query * STATE + head * HEAD_SIZE + columns, mixed / mass)
    if keeps:
        tl.store(keys + own + position * HEAD_SIZE + columns, own_k)
        tl.store(values + own + position * HEAD_SIZE + columns, own_v)


def self_attention(gpu: Launcher, qkv: Tensor, batch: Batch, layer: int) -> Tensor:
    out = qkv.new_empty(len(qkv), qkv.shape[1] // 3)
    heads = out.shape[1] // HEAD_SIZE.value
    # Few programs should each finish in one round trip to memory; many should all be resident.
    few = not batch.prefill and len(qkv) * heads <= 2 * gpu.target.multiprocessors
    block, warps = (128, 8) if few and not gpu.target.repeatable else (16, 1)
    gpu.launch(
        self_attention_kernel,
        (len(qkv), heads),
        *(qkv, batch.queries, batch.rows, out, layer),
        HEADS=heads,
        PREFILL=batch.prefill,
        BLOCK=block,
        num_warps=warps,
    )
    return out
