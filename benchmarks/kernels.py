"""Each kernel beside torch's own operations, at large-v3's shape in float16.

A time comes from a CUDA graph of several calls, each on its own weights or caches, so that neither
Python nor the L2 cache flatters it.
"""

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import conv1d, gelu, scaled_dot_product_attention

from benchmarks.settings import Row, Settings
from whisper_gpu_kernels import Operations, for_device, reference
from whisper_gpu_kernels.batch import Batch, Member, Rules, Vocabulary
from whisper_gpu_kernels.caches import HEAD_SIZE, CacheLayout
from whisper_gpu_kernels.rows import row_table, rows_of

HEADS, STATE, FRAMES = 20, 1280, 1500
VOCABULARY = Vocabulary(size=51866, blank=220, eot=50257, timestamp_begin=50365)
ENCODED = 16  # windows
POSITION = 50  # the middle of the fixed work
CALLS = 16  # in one graph


class Contest(NamedTuple):
    name: str
    shape: str
    unit: str
    work: float  # of one call: gigabytes, or teraflops
    ours: Callable[[int], object]  # takes the call's index
    torch: Callable[[int], object]


def measure(settings: Settings) -> Iterator[Row]:
    device = settings.device
    ops = for_device(device, settings.take_path())
    with device, torch.inference_mode():
        for contests in (_encoder, _decoder_products, _decoder_attention, _token_choice):
            for name, shape, unit, work, *calls in contests(ops):
                ours, theirs = (work / _seconds(call) for call in calls)
                yield {"name": name, "shape": shape, "unit": unit, "ours": ours, "torch": theirs}


def _seconds(call: Callable[[int], object]) -> float:
    call(0)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for index in range(CALLS):
            call(index)
    events = [torch.cuda.Event(enable_timing=True) for _ in range(8)]
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    return statistics.median(map(torch.cuda.Event.elapsed_time, events, events[1:])) / CALLS / 1e3


def _random(*shape: int, scale: float = 1.0) -> Tensor:
    return torch.empty(shape, dtype=torch.float16).normal_(0, scale)


def _rivals(
    ops: Operations, call: Callable[[Operations, int], object]
) -> tuple[Callable[[int], object], Callable[[int], object]]:
    """For operations whose reference is already torch at its best."""
    return partial(call, ops), partial(call, reference)


def _linear(ops: Operations, rows: int, name: str, inputs: int, outputs: int) -> Contest:
    x, bias, stream = _random(rows, inputs), _random(outputs), _random(rows, outputs)
    weights = _random(CALLS, outputs, inputs, scale=0.02)

    def call(ops: Operations, index: int) -> Tensor:
        residual = stream if "residual" in name else None
        norm, activate = "norm" in name, "GELU" in name
        return ops.linear(x, weights[index], bias, normalize=norm, gelu=activate, residual=residual)

    flops, size = 2 * rows * inputs * outputs, weights[0].nbytes
    work = ("TFLOP/s", flops / 1e12) if rows >= FRAMES else ("GB/s", size / 1e9)
    return Contest(name, f"{rows} x {inputs} x {outputs}", *work, *_rivals(ops, call))


def _layer(ops: Operations, rows: int) -> Iterator[Contest]:
    yield _linear(ops, rows, "norm, linear, GELU", STATE, 4 * STATE)
    yield _linear(ops, rows, "linear, residual", 4 * STATE, STATE)


def _encoder(ops: Operations) -> Iterator[Contest]:
    shape = f"{ENCODED} windows"
    x, positions = _random(ENCODED, 2 * FRAMES, STATE), _random(FRAMES, STATE)
    weight, bias = _random(STATE, 3, STATE, scale=0.02), _random(STATE)
    channels_first, filters = x.mT.contiguous(), weight.mT.contiguous()
    yield Contest(
        *("convolution, GELU", shape, "TFLOP/s", 2 * ENCODED * FRAMES * weight.numel() / 1e12),
        lambda _: ops.conv_gelu(x, weight, bias, 2, positions),
        lambda _: gelu(conv1d(channels_first, filters, bias, stride=2, padding=1)).mT + positions,
    )

    update, stream = _random(2, ENCODED * FRAMES, STATE)
    yield Contest(
        *("layer norm, residual", shape, "GB/s", 4 * stream.nbytes / 1e9),
        *_rivals(ops, lambda ops, _: ops.layer_norm(update, bias, bias, residual=stream)),
    )

    qkv = _random(ENCODED, FRAMES, 3 * STATE)
    yield Contest(
        *("encoder attention", shape, "TFLOP/s", 4 * ENCODED * FRAMES**2 * STATE / 1e12),
        *_rivals(ops, lambda ops, _: ops.encoder_attention(qkv)),
    )
    yield from _layer(ops, ENCODED * FRAMES)


def _decoder_products(ops: Operations) -> Iterator[Contest]:
    embedding = _random(51968, STATE, scale=0.02)  # padded, as the decoder holds it

    def logits(x: Tensor) -> Contest:
        shape = f"{len(x)} x {STATE} x {len(embedding)}"
        rivals = _rivals(ops, lambda ops, _: ops.logits(x, embedding))
        return Contest("logits", shape, "GB/s", embedding.nbytes / 1e9, *rivals)

    for rows in (1, 5, 128):
        yield from _layer(ops, rows)
        yield logits(_random(rows, STATE))


def _step(windows: int, beams: int, layers: int) -> Batch:
    """Every row is at POSITION, and has room for all the calls that choose a token."""
    device = torch.get_default_device()
    layout = CacheLayout(layers, HEADS, FRAMES, torch.float16, device)
    rules = Rules(
        banned=torch.arange(VOCABULARY.size) == VOCABULARY.eot,
        suppress_blank=True,
        timestamps=True,
        max_first_timestamp=VOCABULARY.size,
        temperature=0.0,
        seed=0,
        beams=beams,
        max_finished=beams,
        last_position=448,
    )
    members = [
        Member(
            tuple(range(first, first + beams)),
            1,
            layout.cross_cache().normal_(),
            layout.self_cache(beams, 64).normal_(),
            rules,
        )
        for first in range(1, 1 + windows * beams, beams)
    ]
    rows = rows_of(row_table(1 + windows * beams, device))
    rows.live[1:], rows.position[1:] = 1, POSITION
    batch = Batch(members, rows, prefill=False)
    batch.bind(batch.shape, batch.table(batch.shape).to(device))
    return batch


def _decoder_attention(ops: Operations) -> Iterator[Contest]:
    def contest(name: str, windows: int, beams: int, keys: int) -> Contest:
        batch = _step(windows, beams, CALLS)
        caches = _random(CALLS, 2, windows, HEADS, keys, HEAD_SIZE)
        q = _random(windows, HEADS, beams, HEAD_SIZE)
        is_cross = name == "cross-attention"
        attend = ops.cross_attention if is_cross else ops.self_attention
        x = _random(windows * beams, STATE if is_cross else 3 * STATE)
        return Contest(
            *(name, f"{windows} x beam {beams}", "GB/s", caches[0].nbytes / 1e9),
            lambda layer: attend(x, batch, layer),
            lambda layer: scaled_dot_product_attention(q, caches[layer, 0], caches[layer, 1]),
        )

    for windows, beams in ((1, 1), (32, 5), (128, 1)):
        yield contest("cross-attention", windows, beams, FRAMES)
    yield contest("self-attention", 128, 1, POSITION + 1)


def _token_choice(ops: Operations) -> Iterator[Contest]:
    """torch's side has the mask, the log-softmax and the best tokens, but no timestamp rules."""

    def contest(windows: int, beams: int) -> Contest:
        batch = _step(windows, beams, layers=1)
        logits = torch.randn(windows * beams, 51968)[:, : VOCABULARY.size]
        banned = torch.zeros(VOCABULARY.size, dtype=torch.bool)

        def plain(_: int) -> object:
            scores = logits.masked_fill(banned, -torch.inf).log_softmax(dim=1)
            return scores.max(dim=1) if beams == 1 else scores.topk(beams + 1)

        return Contest(
            *("token choice", f"{windows} x beam {beams}", "GB/s", logits.nbytes / 1e9),
            lambda _: ops.choose_tokens(logits, batch, VOCABULARY),
            plain,
        )

    yield contest(128, 1)
    yield contest(32, 5)
