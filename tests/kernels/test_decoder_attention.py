from dataclasses import replace

import pytest
import torch

from whisper_gpu_kernels import reference
from whisper_gpu_kernels.batch import Batch, BatchShape, Member, Rules
from whisper_gpu_kernels.caches import CacheLayout, frame_scales, read_audio
from whisper_gpu_kernels.fused import Fused
from whisper_gpu_kernels.rows import row_table, rows_of

LAYERS, HEADS, STATE = 2, 2, 128


@pytest.fixture
def make_batch(randn, device):
    """Searches given as (width, position), in two identical copies, the first of them padded."""

    def make(searches, *, prefill, frames=301, int8_audio=False):
        torch.manual_seed(0)
        rows = rows_of(row_table(40, device))
        free = (1 + torch.randperm(39)).tolist()
        banned = torch.zeros(1, dtype=torch.bool, device=device)
        rules = Rules(
            banned=banned,
            suppress_blank=False,
            timestamps=False,
            max_first_timestamp=0,
            temperature=0.0,
            seed=0,
            beams=1,
            max_finished=1,
            last_position=448,
        )
        members, twins = [], []
        for width, position in searches:
            own = [free.pop() for _ in range(width)]
            rows.live[own], rows.position[own] = 1, position
            for field, limit in ((rows.ancestry, width), (rows.tokens, 50)):
                field[own] = torch.randint(limit, field[own].shape, device=device).int()
            cross = randn(LAYERS, 2, HEADS, frames, 64)
            if int8_audio:
                cross = CacheLayout(
                    LAYERS, HEADS, frames, torch.float16, device, True
                ).cross_cache()
                cross.random_(-127, 128)
                frame_scales(cross).uniform_(0.1, 3)
            cache = randn(LAYERS, 2, HEADS, width, 192, 64)
            members.append(Member(tuple(own), position + 1, cross, cache, rules))
            twins.append(
                Member(
                    tuple(own),
                    position + 1,
                    read_audio(cross, ()).float(),
                    cache.float().clone(),
                    rules,
                )
            )

        batch, twin = (Batch(each, rows, prefill=prefill) for each in (members, twins))
        twin.bind(twin.shape, twin.table(twin.shape).to(device))
        shape = BatchShape(batch.shape.queries + 2, batch.shape.tiles + 1, 1)  # as for a graph
        batch.bind(shape, batch.table(shape).to(device))
        return batch, twin

    return make


STEP = [(1, 0), (3, 150), (1, 33)]
PREFILL = [(1, 0), (3, 36)]


@pytest.mark.parametrize("prefill", [False, True])
def test_embed(fused, make_batch, randn, assert_close, prefill):
    batch, twin = make_batch(PREFILL if prefill else STEP, prefill=prefill)
    tokens, positions = randn(50, 96), randn(448, 96)
    expected = reference.embed(twin, tokens.float(), positions.float())
    assert_close(fused.embed(batch, tokens, positions)[: len(expected)], expected)


@pytest.mark.parametrize("prefill", [False, True])
def test_self_attention_and_its_cache(any_size_gpu, make_batch, randn, assert_close, prefill):
    batch, twin = make_batch(PREFILL if prefill else STEP, prefill=prefill)
    qkv = randn(batch.shape.queries, 3 * STATE)
    expected = reference.self_attention(qkv[: twin.shape.queries].float(), twin, layer=1)
    assert_close(any_size_gpu.self_attention(qkv, batch, layer=1)[: len(expected)], expected)
    for member, oracle in zip(batch.members, twin.members, strict=True):
        assert torch.equal(member.self_cache.float(), oracle.self_cache)


@pytest.mark.parametrize(("searches", "prefill"), [([(5, 3), (18, 3)], False), (PREFILL, True)])
@pytest.mark.parametrize(
    ("dtype", "int8_audio"), [(torch.float16, False), (torch.float32, False), (torch.float16, True)]
)
def test_cross_attention(
    any_size_gpu, make_batch, randn, assert_close, searches, prefill, int8_audio
):
    batch, twin = make_batch(searches, prefill=prefill, frames=601, int8_audio=int8_audio)
    for layer in range(LAYERS):
        q = 2 * randn(batch.shape.queries, STATE)
        expected = reference.cross_attention(q[: twin.shape.queries].float(), twin, layer)
        assert_close(any_size_gpu.cross_attention(q, batch, layer)[: len(expected)], expected)


@pytest.mark.parametrize("dtype", [torch.float16])
def test_repeatable_launches_do_not_depend_on_how_full_the_gpu_is(fused, make_batch, randn):
    batch, _ = make_batch(STEP, prefill=False, frames=601)
    qkv, weight, bias = randn(batch.shape.queries, 3 * STATE), randn(64, 3 * STATE), randn(64)
    q, real = qkv[:, :STATE].contiguous(), slice(batch.spans[-1].stop)

    def results(multiprocessors, n_rows):
        target = replace(fused.target, multiprocessors=multiprocessors, repeatable=True)
        gpu = Fused(target, fused.device)
        attended = gpu.cross_attention(q, batch, 0)[real], gpu.self_attention(qkv, batch, 0)[real]
        return *attended, gpu.linear(qkv.repeat(4, 1)[:n_rows], weight, bias, normalize=True)[0]

    assert all(map(torch.equal, results(1000, n_rows=1), results(1, n_rows=20)))
