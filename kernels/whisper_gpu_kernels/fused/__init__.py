"""Every operation as Triton kernels. They take contiguous tensors and accumulate in float32."""

from . import (
    cross_attention,
    embed,
    encoder_attention,
    layer_norm,
    linear,
    log_mel,
    lstm,
    precompile,
    self_attention,
    stem,
    token_choice,
    warp_time,
)
from .launcher import Launcher


class Fused(Launcher):
    """Each operation takes a launcher first, so here it becomes a method."""

    choose_tokens = token_choice.choose_tokens
    conv_gelu = stem.conv_gelu
    cross_attention = cross_attention.cross_attention
    embed = embed.embed
    encoder_attention = encoder_attention.encoder_attention
    fill_cross_caches = linear.fill_cross_caches
    layer_norm = layer_norm.layer_norm
    log_mel = log_mel.log_mel
    logits = linear.logits
    pack = linear.pack
    linear = linear.linear
    lstm = lstm.lstm
    prepare = precompile.prepare
    self_attention = self_attention.self_attention
    warp_time = warp_time.warp_time
