"""Operations for inference: Triton kernels for NVIDIA GPUs, and plain torch for other devices.

The functions are a general library. `for_device` gives the fused operations that Whisper runs on.
Triton is imported only when a GPU needs it.
"""

from .library.images import col2im, conv1d, conv2d, depthwise_conv2d, im2col
from .library.tensors import exp, layer_norm, log_softmax, min_max, reduce, softmax
from .operations import Operations
from .support import Backend, for_device

__all__ = [
    "Backend",
    "Operations",
    "col2im",
    "conv1d",
    "conv2d",
    "depthwise_conv2d",
    "exp",
    "for_device",
    "im2col",
    "layer_norm",
    "log_softmax",
    "min_max",
    "reduce",
    "softmax",
]
