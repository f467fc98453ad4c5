"""Attention, and the rest of what reads or writes the pools."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.backends.cuda import SDPAParams, can_use_efficient_attention, can_use_flash_attention
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..batch import Batch
from ..caches import HEAD_SIZE
from .seating import SeatedBatch

# cuDNN's attention is left out: it builds a plan for each new shape, and shapes keep changing.
_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_UNFUSED_BYTES = 128 << 20  # of scratch memory


def encoder_attention(qkv: Tensor) -> Tensor:
    return _attend(*_split_heads(qkv).chunk(3, dim=1))


def fill_cross_caches(
    audio: Tensor, weight: Tensor, bias: Tensor, caches: Sequence[Tensor], at: Tensor
) -> None:
    """`at` holds slots of the pool that the caches are views of.

    A graph is replayed for other windows, so it must write through `at` and not into these views.
    """
    one = caches[0]
    slots = one.untyped_storage().nbytes() // one.nbytes
    pool = one.as_strided((slots, *one.shape), (one.numel(), *one.stride()), 0)
    # A layer at a time, or the projections would take as much memory again as the caches do.
    layers = zip(pool.unbind(1), weight.chunk(len(one)), bias.chunk(len(one)), strict=True)
    for layer, own_weight, own_bias in layers:
        heads = _split_heads(F.linear(audio, own_weight, own_bias))
        layer.flatten(1, 2)[at] = heads


def embed(batch: Batch, tokens: Tensor, positions: Tensor) -> Tensor:
    assert isinstance(batch, SeatedBatch)
    row, position = batch.queries.row, batch.queries.position
    if not batch.prefill:
        # A row that has ended may rest one past the last position; nothing reads what it gets.
        position = batch.rows.position[row].clamp(max=len(positions) - 1).long()
    batch.own_entries = torch.addcmul(batch.places.origin, position, batch.places.stride)
    if not batch.prefill:
        _find_history(batch, position[:, None], tokens.dtype)
    return tokens[batch.rows.tokens[row, position]] + positions[position]


def _find_history(batch: SeatedBatch, position: Tensor, dtype: torch.dtype) -> None:
    """Each earlier position is in the row of whichever beam held the hypothesis then."""
    earlier = torch.arange(batch.seating.reach, device=position.device)
    owners = (
        batch.places.first_beam[:, None] + batch.rows.ancestry[batch.queries.row, : len(earlier)]
    )
    entries = torch.addcmul(batch.places.origin[owners], earlier, batch.places.stride[:, None])
    # Later positions repeat the query's own entry: theirs may hold a NaN, which no mask hides.
    batch.seen_entries = entries.where(earlier < position, batch.own_entries[:, None]).flatten()
    unseen = torch.zeros_like(entries, dtype=dtype).masked_fill_(earlier > position, -torch.inf)
    batch.unseen = unseen[:, None, None]


def self_attention(qkv: Tensor, batch: Batch, layer: int) -> Tensor:
    assert isinstance(batch, SeatedBatch)
    state = qkv.shape[1] // 3
    entries = _from_layer(batch.pooled.text, layer)
    entries[batch.own_entries] = qkv[:, state:]  # Metal's index_copy_ would rewrite the pool
    if batch.prefill:
        q, k, v = _split_heads(_seated(qkv, batch)).chunk(3, dim=1)
        return _unseated(_attend(q, k, v, is_causal=True), batch)
    history = entries.index_select(0, batch.seen_entries).unflatten(0, (len(qkv), -1))
    k, v = _split_heads(history).chunk(2, dim=1)
    return _attend(_split_heads(qkv[:, None, :state]), k, v, batch.unseen)[:, 0]


def cross_attention(q: Tensor, batch: Batch, layer: int) -> Tensor:
    assert isinstance(batch, SeatedBatch)
    pool = batch.pooled.audio
    if batch.seating.in_place:
        windows = pool[: batch.seating.windows, layer]
    else:
        windows = (
            _from_layer(pool, layer).index_select(0, batch.places.slots).view(-1, *pool.shape[2:])
        )
    return _unseated(_attend(_split_heads(_seated(q, batch)), *windows.unbind(1)), batch)


def _from_layer(pool: Tensor, layer: int) -> Tensor:
    """A matrix whose row `index * layers` is `pool[index, layer]`, and which torch gathers fast."""
    return pool.flatten(2).flatten(0, 1)[layer:]


def _seated(x: Tensor, batch: SeatedBatch) -> Tensor:
    """(queries, width) to (windows, seats, width)"""
    return x.index_select(0, batch.places.occupant).unflatten(0, (batch.seating.windows, -1))


def _unseated(x: Tensor, batch: SeatedBatch) -> Tensor:
    return x.flatten(0, 1).index_select(0, batch.places.seat)


def _split_heads(x: Tensor) -> Tensor:
    """(batch, time, heads * 64) to (batch, heads, time, 64)"""
    return x.unflatten(2, (-1, HEAD_SIZE)).transpose(1, 2)


def _attend(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, *, is_causal: bool = False
) -> Tensor:
    """Returns (batch, time, heads * 64)."""
    if q.device.type == "mps":
        q = q.contiguous()  # torch 2.11's kernel for a few queries ignores their strides
    size = len(q) if _is_fused(q, k, v, mask, is_causal) else _unfused_batch(q, k)
    parts = []
    with sdpa_kernel(_ATTENTION):
        for part in (slice(first, first + size) for first in range(0, len(q), size)):
            own = q[part], k[part], v[part], None if mask is None else mask[part]
            parts.append(F.scaled_dot_product_attention(*own, is_causal=is_causal).transpose(1, 2))
    return (parts[0] if len(parts) == 1 else torch.cat(parts)).flatten(2)


def _is_fused(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, is_causal: bool) -> bool:
    """Some AMD cards have no fused attention, and a T4 has none in bfloat16."""
    if q.device.type != "cuda":
        return q.device.type == "cpu"
    call = SDPAParams(q, k, v, mask, 0.0, is_causal, False)
    return can_use_efficient_attention(call) or can_use_flash_attention(call)


def _unfused_batch(q: Tensor, k: Tensor) -> int:
    """Unfused attention holds about three float32 copies of its scores, and of the keys."""
    _, heads, queries, _ = q.shape
    return max(1, _UNFUSED_BYTES // (12 * heads * k.shape[2] * (queries + HEAD_SIZE)))
