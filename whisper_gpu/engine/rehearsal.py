"""Compiling all of a model's kernels at once, and trying them before any caller depends on them."""

from dataclasses import replace

import torch

from whisper_gpu_kernels.batch import AlignedText, Batch, BatchShape, Member, bucket
from whisper_gpu_kernels.caches import HEAD_SIZE

from ..audio.constants import HOP_LENGTH, N_FFT, N_SAMPLES
from ..search.request import Search
from ..search.start import RuleBook
from .budget import CACHE_GRAIN, USUAL_WIDTH
from .runner import Runner

STEP_SIZES = sorted({bucket(rows) for rows in range(1, 1100)})
SETTLED_WINDOWS = 6  # past this many windows' rows, no launch rule changes
LONG_PREFILLS = range(1152, 1500 * SETTLED_WINDOWS, 128)  # tokens; a tile has at most 128 rows
CLIP_PREFILLS = [size for size in STEP_SIZES if size <= 128]  # tokens; 30 s seldom take more
VOICE_ACTIVITY_UNITS = 128


def rehearse(runner: Runner, is_batched: bool = True) -> None:
    """A pass of every size on the model's first layers, or of the sizes usual for a lone window.

    Only for `Operations.prepare`: the tensors here hold nothing that could be run on.
    """
    config, layout, ops = runner.config, runner.layout, runner.ops
    encoder = replace(runner.encoder, layers=runner.encoder.layers[:2])
    decoder = replace(runner.decoder, layers=runner.decoder.layers[:1])

    def empty(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return torch.empty(shape, dtype=dtype, device=layout.device)

    cache = layout.cross_cache()
    member = Member(rows=(1,), prompt_length=1, cross_cache=cache)

    def batch_of(queries: int, *, beams: int = 1, prefill: bool = False) -> Batch:
        batch = Batch([member], runner.rows, prefill=True)
        shape = BatchShape(queries, bucket(-(-queries // beams)), beams)
        batch.bind(shape, batch.table(shape).to(layout.device))
        batch.prefill = prefill
        return batch

    for windows in range(1, SETTLED_WINDOWS + 1) if is_batched else [1]:
        mel = empty(windows, 2 * config.n_audio_ctx, config.n_mels, dtype=layout.dtype)
        decoder.remember(encoder(mel), [cache] * windows, empty(windows, dtype=torch.int64))
    for size in STEP_SIZES if is_batched else (1, USUAL_WIDTH):
        for batch in (batch_of(size), batch_of(size, beams=USUAL_WIDTH)):
            ops.choose_tokens(decoder.logits(decoder(batch)[:64]), batch, runner.vocabulary)
    for size in (*STEP_SIZES, *LONG_PREFILLS) if is_batched else CLIP_PREFILLS:
        decoder(batch_of(size, prefill=True))

    ops.log_mel(empty(N_FFT), empty(config.n_mels, N_FFT // 2 + 1), HOP_LENGTH)
    q, heads = empty(1, 2, HEAD_SIZE, dtype=layout.dtype), empty(2, 1, dtype=torch.int64)
    ops.warp_time(q, heads, [AlignedText(cache, slice(0, 2), skipped=0, frames=1)])
    units = VOICE_ACTIVITY_UNITS
    lengths = empty(1, dtype=torch.int32)
    ops.lstm(empty(1, 1, 4 * units), empty(4 * units, units), lengths, empty(1, 2, units))


def try_out(runner: Runner) -> None:
    """Really take a window of silence through one step, so that a launch that fails does so now."""
    config, device = runner.config, runner.layout.device
    silence = torch.zeros(N_SAMPLES + N_FFT, device=device)
    mel = runner.ops.log_mel(silence, silence.new_ones(config.n_mels, N_FFT // 2 + 1), HOP_LENGTH)
    search = Search(prompt=(runner.tokenizer.sot,))
    rules = RuleBook(runner.tokenizer, config.n_text_ctx, device).rules(search)
    [cache] = runner.encode([mel])
    member = Member((1,), 1, cache, runner.caches.self_cache(1, CACHE_GRAIN), rules)
    runner.start([member], [search])
    runner.step([member], 1)
    runner.table.cpu()  # waits for the device, which reports a fault only then
