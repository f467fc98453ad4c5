"""A pass of every size on one layer of the model, so that all its kernels compile at once."""

from dataclasses import replace

import torch

from whisper_gpu_kernels.batch import Batch, BatchShape, Member

from .budget import USUAL_WIDTH
from .graphs import bucket
from .runner import Runner

SIZES = sorted({bucket(count) for count in range(1, 1100)})  # past this, no launch rule changes
VOICE_ACTIVITY_UNITS = 128


def rehearse(runner: Runner) -> None:
    """Only for `Operations.prepare`: the tensors here hold nothing that could be run on."""
    config, layout, ops = runner.config, runner.layout, runner.ops
    encoder = replace(runner.encoder, layers=runner.encoder.layers[:1])
    decoder = replace(runner.decoder, layers=runner.decoder.layers[:1])

    def empty(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return torch.empty(shape, dtype=dtype, device=layout.device)

    cache = layout.cross_cache()
    for windows in (1, 2, 3):
        mel = empty(windows, 2 * config.n_audio_ctx, config.n_mels, dtype=layout.dtype)
        decoder.remember(encoder(mel), [cache] * windows, empty(windows, dtype=torch.int64))

    member = Member(rows=(1,), prompt_length=1, cross_cache=cache)
    for size in SIZES:
        for prefill, beams in ((True, 1), (False, 1), (False, USUAL_WIDTH)):
            batch = Batch([member], runner.rows, prefill=True)
            shape = BatchShape(size, bucket(-(-size // beams)), beams)
            batch.bind(shape, batch.table(shape).to(layout.device))
            batch.prefill = prefill
            x = decoder(batch)[:256]
            ops.choose_tokens(decoder.logits(x), batch, runner.vocabulary)

    ops.warp_time([empty(1, 1, 1)])
    units = VOICE_ACTIVITY_UNITS
    lengths = empty(1, dtype=torch.int32)
    ops.lstm(empty(1, 1, 4 * units), empty(4 * units, units), lengths, empty(1, 2, units))
