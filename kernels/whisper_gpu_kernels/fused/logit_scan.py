"""The logit rules and a masked log-softmax, in one read of the logits.

Each program sums up one chunk of one row, and lists the chunk's best tokens. The timestamps have
the last chunk to themselves, because one rule weighs their total against the best of the rest.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..batch import Batch, Vocabulary
from .common import NEVER, ROW_WORDS, await_inputs, exp_from_peak, release_next
from .launcher import Launcher

CHUNK = tl.constexpr(2048)  # holds all 1501 timestamps


class Scan(NamedTuple):
    # (queries, chunks), over the allowed tokens
    peak: Tensor
    mass: Tensor  # the sum of exp(logit - peak)
    # (queries, chunks, depth), best first
    rank: Tensor  # the logit, or when sampling the logit over the temperature, plus noise
    token: Tensor


@triton.jit
def allowed_tokens(tokens, query, row, position, queries, rows, VOCABULARY: tl.constexpr):
    """All the rules but the last, which needs the whole row's sums."""
    BEGIN: tl.constexpr = VOCABULARY.timestamp_begin
    sampled = position + 1 - tl.load(queries.prompt_length + query)
    banned = tl.load(queries.banned + query).to(tl.pointer_type(tl.int8))
    allowed = tl.load(banned + tokens, tokens < VOCABULARY.size, 1) == 0
    if (sampled == 0) & (tl.load(queries.suppress_blank + query) != 0):
        allowed &= (tokens != VOCABULARY.blank) & (tokens != VOCABULARY.eot)

    last_timestamp = tl.load(rows.last_timestamp + row)
    last_token = tl.load(rows.tokens + row + position)
    if tl.load(queries.timestamps + query) != 0:
        if sampled == 0:
            allowed &= (tokens >= BEGIN) & (tokens <= tl.load(queries.max_first_timestamp + query))
        elif last_token < BEGIN:  # inside a segment, which must take time
            allowed &= (tokens < BEGIN) | (tokens > last_timestamp)
        elif (sampled == 1) | (tl.load(rows.previous_token + row) >= BEGIN):  # one has just opened
            allowed &= tokens < BEGIN
        else:  # one has just closed: open the next, or end
            allowed &= (tokens >= VOCABULARY.eot) & ((tokens < BEGIN) | (tokens >= last_timestamp))
    return allowed


@triton.jit
def mix(bits):
    """MurmurHash3's finaliser, on uint32."""
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return bits ^ (bits >> 16)


@triton.jit
def gumbel_noise(key, position, tokens):
    stream = mix(mix(key.to(tl.uint32)) + position.to(tl.uint32))
    bits = mix(stream ^ mix(tokens.to(tl.uint32)))
    return -tl.log(-tl.log(((bits >> 9).to(tl.float32) + 0.5) / 2**23))


@triton.jit
def scan_logits_kernel(
    logits,
    queries,
    rows,
    scan,
    stride,
    VOCABULARY: tl.constexpr,
    DEPTH: tl.constexpr,
    OVERLAP: tl.constexpr,
):
    release_next(OVERLAP)
    chunk, query = tl.program_id(0), tl.program_id(1)
    row = tl.load(queries.row + query) * ROW_WORDS
    if tl.load(rows.live + row) == 0:
        await_inputs(OVERLAP)
        return
    position = tl.load(rows.position + row)
    is_timestamps = chunk == tl.num_programs(0) - 1
    first = tl.where(is_timestamps, VOCABULARY.timestamp_begin, chunk * CHUNK)
    tokens = first + tl.arange(0, CHUNK)
    allowed = allowed_tokens(tokens, query, row, position, queries, rows, VOCABULARY)
    allowed &= tokens < tl.where(is_timestamps, VOCABULARY.size, VOCABULARY.timestamp_begin)
    temperature = tl.load(queries.temperature + query).to(tl.int32).to(tl.float32, bitcast=True)
    beams = tl.load(queries.beams + query).to(tl.int32)

    await_inputs(OVERLAP)
    ranks = tl.load(logits + query * stride + tokens, allowed, NEVER)
    peak, terms = exp_from_peak(ranks, 0)
    at = query * tl.num_programs(0) + chunk
    tl.store(scan.peak + at, peak)
    tl.store(scan.mass + at, tl.sum(terms))

    if temperature > 0:
        ranks = ranks / temperature + gumbel_noise(
            tl.load(queries.noise_key + query), position, tokens
        )
    # A beam may need one candidate more than there are beams, since one can be end-of-text.
    for place in range(tl.where(beams > 1, beams + 1, 1)):
        rank, index = tl.max(ranks, 0, return_indices=True)
        tl.store(scan.rank + at * DEPTH + place, rank)
        tl.store(scan.token + at * DEPTH + place, tl.minimum(first + index, VOCABULARY.size - 1))
        ranks = tl.where(tokens == first + index, NEVER, ranks)


def scan_logits(
    gpu: Launcher, logits: Tensor, batch: Batch, vocabulary: Vocabulary, depth: int
) -> Scan:
    shape = (len(logits), triton.cdiv(vocabulary.timestamp_begin, CHUNK.value) + 1)
    scan = Scan(
        peak=logits.new_empty(shape),
        mass=logits.new_empty(shape),
        rank=logits.new_empty(*shape, depth),
        token=logits.new_empty(*shape, depth, dtype=torch.int32),
    )
    gpu.launch(
        scan_logits_kernel,
        shape[::-1],
        *(logits, batch.queries, batch.rows, scan, logits.stride(0)),
        VOCABULARY=vocabulary,
        DEPTH=depth,
        num_warps=4,
    )
    return scan
