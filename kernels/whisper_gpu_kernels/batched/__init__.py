"""Every operation in torch, on whole batches: the path for a GPU that cannot run the kernels.

A step loops over no rows and reads nothing from the device, so a CUDA graph can hold it. Where the
reference already works that way, it serves here too.
"""

from ..reference import conv_gelu, log_mel, prepare
from .alignment import warp_time
from .attention import cross_attention, embed, encoder_attention, fill_cross_caches, self_attention
from .choice import choose_tokens
from .layers import layer_norm, linear, logits, lstm, pack

__all__ = [
    "choose_tokens",
    "conv_gelu",
    "cross_attention",
    "embed",
    "encoder_attention",
    "fill_cross_caches",
    "layer_norm",
    "linear",
    "log_mel",
    "logits",
    "lstm",
    "pack",
    "prepare",
    "self_attention",
    "warp_time",
]
