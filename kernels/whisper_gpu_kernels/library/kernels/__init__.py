"""The library as Triton kernels. Each function matches the one of its name in `reference`."""

from ...fused.launcher import Launcher
from . import columns, convolution, depthwise, elementwise, normalise, reduction


class Kernels(Launcher):
    """Each operation takes a launcher first, so here it becomes a method."""

    col2im = columns.col2im
    conv = convolution.conv
    depthwise_conv2d = depthwise.depthwise_conv2d
    exp = elementwise.exp
    im2col = columns.im2col
    layer_norm = normalise.layer_norm
    reduce = reduction.reduce
    softmax = normalise.softmax
