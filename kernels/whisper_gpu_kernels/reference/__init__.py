"""Every operation in plain torch: the oracle for the kernels' tests, and the path on a CPU."""

from collections.abc import Callable

from .alignment import warp_time
from .attention import cross_attention, embed, encoder_attention, fill_cross_caches, self_attention
from .choice import choose_tokens
from .eight_bits import pack
from .frontend import log_mel
from .layers import conv_gelu, layer_norm, linear, logits, lstm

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


def prepare(workload: str, rehearse: Callable[[], None]) -> None:
    """Plain torch has nothing to compile."""
