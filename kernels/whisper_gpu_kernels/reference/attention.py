"""Attention, and the rest of what reads or writes the caches."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ..batch import Batch, Member
from ..caches import HEAD_SIZE, INT8_UNIT, frame_scales, read_audio
from ..rows import Rows
from ..weights import round_rows


def encoder_attention(qkv: Tensor) -> Tensor:
    q, k, v = _split_heads(qkv).contiguous().chunk(3, dim=-3)  # the copy pays for itself on a CPU
    return _merge_heads(F.scaled_dot_product_attention(q, k, v))


def fill_cross_caches(
    audio: Tensor, weight: Tensor, bias: Tensor, caches: Sequence[Tensor], at: Tensor
) -> None:
    for window, cache in zip(audio, caches, strict=True):
        heads = _split_heads(F.linear(window, weight, bias))
        if cache.dtype == torch.int8:
            heads, scales = round_rows(heads.float(), torch.int8)
            frame_scales(cache).flatten(0, 2).copy_(scales * INT8_UNIT)
        cache.flatten(0, 2).copy_(heads)


def embed(batch: Batch, tokens: Tensor, positions: Tensor) -> Tensor:
    row, position = batch.queries.row, batch.queries.position
    if not batch.prefill:
        position = batch.rows.position[row]
    # A row that has ended may rest one past the last position; nothing reads what it gets.
    x = tokens[batch.rows.tokens[row, position]] + positions[position.clamp(max=len(positions) - 1)]
    return x[: batch.shape.queries]


def self_attention(qkv: Tensor, batch: Batch, layer: int) -> Tensor:
    out = qkv.new_zeros(len(qkv), qkv.shape[1] // 3)
    for member, span in zip(batch.members, batch.spans, strict=True):
        heads = _split_heads(qkv[span]).unflatten(0, (3, -1))  # (3, heads, queries, 64)
        if batch.prefill:
            out[span] = _attend_to_prompt(heads, member, layer)
        else:
            out[span] = _attend_to_history(heads, member, layer, batch.rows)
    return out


def _attend_to_prompt(heads: Tensor, member: Member, layer: int) -> Tensor:
    if member.self_cache is not None:
        member.self_cache[layer, :, :, 0, : member.prompt_length] = heads[1:]
    q, k, v = heads[:, None]
    return _merge_heads(F.scaled_dot_product_attention(q, k, v, is_causal=True)[0])


def _attend_to_history(heads: Tensor, member: Member, layer: int, rows: Rows) -> Tensor:
    assert member.self_cache is not None
    cache = member.self_cache[layer]  # (2, heads, width, positions, 64)
    # Samples that have ended stay behind the others, and what they get here is never read.
    position = max(int(rows.position[row]) for row in member.rows)
    cache[:, :, :, position] = heads[1:]
    if len(member.rows) == 1:
        k, v = cache[:, :, :, : position + 1]
    else:
        owners = rows.ancestry[member.rows, : position + 1]
        owners[:, position] = torch.arange(len(member.rows))
        k, v = cache[:, :, owners, torch.arange(position + 1)]
    return _merge_heads(F.scaled_dot_product_attention(heads[0, :, :, None], k, v)[:, :, 0])


def cross_attention(q: Tensor, batch: Batch, layer: int) -> Tensor:
    out = torch.zeros_like(q)
    for member, span in zip(batch.members, batch.spans, strict=True):
        k, v = read_audio(member.cross_cache, layer).to(q.dtype)[:, None]
        out[span] = _merge_heads(F.scaled_dot_product_attention(_split_heads(q[None, span]), k, v))
    return out


def _split_heads(x: Tensor) -> Tensor:
    """(..., time, heads * 64) to (..., heads, time, 64)"""
    return x.unflatten(-1, (-1, HEAD_SIZE)).transpose(-3, -2)


def _merge_heads(x: Tensor) -> Tensor:
    return x.transpose(-3, -2).flatten(-2)
