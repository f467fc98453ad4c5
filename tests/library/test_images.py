from functools import partial
from math import inf, nan

import pytest
import torch
import torch.nn.functional as F

import whisper_gpu_kernels as ops
from whisper_gpu_kernels.library.kernels import sliding

# A kernel's size, and how it slides.
WINDOWS = [
    ((3, 3), {"padding": 1}),
    ((2, 3), {"stride": (2, 1), "padding": (0, 2), "dilation": (1, 2)}),
    ((4, 3), {"stride": (3, 4), "padding": (3, 1), "dilation": 2}),
    ((1, 1), {"stride": 2}),
]
LAYOUTS = {
    "NCHW": lambda x: x,
    "channels-last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "sliced": lambda x: x.repeat_interleave(2, 3)[..., ::2],
}


def depthwise(x, *weights, **window):
    return F.conv2d(x, *weights, groups=x.shape[1], **window)


@pytest.mark.parametrize(("kernel", "window"), WINDOWS)
def test_conv2d(randn, agree, kernel, window):
    tensors = randn(2, 5, 9, 11), randn(7, 5, *kernel), randn(7)
    agree(partial(ops.conv2d, **window), partial(F.conv2d, **window), *tensors)


def test_conv1d_of_several_tiles(randn, agree):
    window = {"stride": 2, "padding": 3, "dilation": 2}
    tensors = randn(2, 24, 150), randn(70, 24, 3)
    agree(partial(ops.conv1d, **window), partial(F.conv1d, **window), *tensors)


@pytest.mark.parametrize(("kernel", "window"), [*WINDOWS, ((5, 6), {"padding": 2})])
@pytest.mark.parametrize("layout", ["NCHW", "channels-last"])
def test_depthwise_conv2d(randn, agree, kernel, window, layout):
    tensors = LAYOUTS[layout](randn(2, 3, 9, 11)), randn(3, 1, *kernel), randn(3)
    agree(partial(ops.depthwise_conv2d, **window), partial(depthwise, **window), *tensors)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_results_keep_the_layout(randn, agree, layout):
    x = LAYOUTS[layout](randn(2, 4, 5, 6))
    dense = agree(ops.conv2d, F.conv2d, x, LAYOUTS[layout](randn(8, 4, 2, 2)))
    multiplied = agree(ops.depthwise_conv2d, depthwise, x, randn(8, 1, 2, 2), randn(16)[::2])
    agree(partial(ops.im2col, kernel_size=2), partial(F.unfold, kernel_size=2), x)
    order = torch.channels_last if layout == "channels-last" else torch.contiguous_format
    assert dense.is_contiguous(memory_format=order)
    assert multiplied.is_contiguous(memory_format=order)


@pytest.mark.parametrize("activation", ["relu", "relu6", "gelu"])
def test_activations(randn, agree, activation):
    x, weight = 4 * randn(1, 1, 6, 7), randn(2, 1, 2, 2)
    x[0, 0, 2, 3] = nan
    for call in (ops.conv2d, ops.depthwise_conv2d):
        fused = partial(call, activation=activation)
        agree(fused, lambda *tensors: getattr(F, activation)(F.conv2d(*tensors)), x, weight)


def test_an_infinite_pixel_reaches_only_its_own_outputs(randn, agree):
    x, weight = randn(2, 1, 6, 7), randn(2, 1, 3, 3)
    x[0, 0, 5, 6], x[1, 0, 2, 0] = inf, -inf
    for call in (ops.conv2d, ops.depthwise_conv2d):
        agree(partial(call, padding=1), partial(F.conv2d, padding=1), x, weight)


@pytest.mark.parametrize(
    ("padding", "stride", "sides"),
    [
        ("valid", 1, (0, 0, 0, 0)),
        ("same", 1, (1, 2, 0, 1)),
        ("same", 2, (1, 2, 0, 0)),
        ([(2, 0), (0, 3)], 2, (0, 3, 2, 0)),
    ],
)
def test_uneven_padding(randn, agree, padding, stride, sides):
    call = partial(ops.conv2d, padding=padding, stride=stride)
    tensors = randn(1, 2, 6, 7), randn(3, 2, 2, 4)
    agree(call, lambda x, weight: F.conv2d(F.pad(x, sides), weight, stride=stride), *tensors)


@pytest.mark.parametrize(("kernel", "window"), WINDOWS)
def test_im2col_and_col2im(randn, agree, kernel, window):
    unfolds = (partial(call, kernel_size=kernel, **window) for call in (ops.im2col, F.unfold))
    columns = agree(*unfolds, randn(2, 3, 12, 13))
    window = {"output_size": (12, 13), "kernel_size": kernel, **window}
    agree(partial(ops.col2im, **window), partial(F.fold, **window), randn(*columns.shape))


def test_columns_of_a_volume(randn):
    x = randn(1, 2, 4, 6, 3)
    columns = ops.im2col(x, (2, 3, 1), stride=(2, 3, 1))
    assert torch.equal(columns[0, :, 1], x[0, :, :2, :3, 1].flatten())
    assert torch.equal(ops.col2im(columns, x.shape[2:], (2, 3, 1), stride=(2, 3, 1)), x)


def test_a_convolution_from_columns_and_a_product(randn, agree):
    def convolve(x, weight, bias):
        columns = ops.im2col(x, 3, padding=1, bias_row=True)
        product = columns.mT @ torch.cat([weight.flatten(1), bias[:, None]], dim=1).T
        return ops.col2im(product.mT, x.shape[2:])

    agree(convolve, partial(F.conv2d, padding=1), randn(2, 3, 5, 6), randn(4, 3, 3, 3), randn(4))


def test_every_dtype(randn, agree, dtype):
    x = randn(2, 16, 6, 8, dtype=dtype)
    weight, bias = randn(16, 1, 3, 3, dtype=dtype), randn(16, dtype=dtype)
    agree(ops.depthwise_conv2d, depthwise, LAYOUTS["channels-last"](x), weight, bias)
    columns = agree(partial(ops.im2col, kernel_size=3), partial(F.unfold, kernel_size=3), x)
    agree(lambda x: ops.col2im(x, (6, 8), 3), lambda x: F.fold(x, (6, 8), 3), columns)


# The interpreter multiplies bfloat16 matrices as integers.
@pytest.mark.parametrize(
    "dtype", [torch.float16, pytest.param(torch.bfloat16, marks=pytest.mark.cuda)], ids=str
)
def test_half_precision_convolution(randn, agree, dtype):
    shapes = [(2, 32, 9, 10), (136, 32, 3, 3), (136,)]
    tensors = (randn(*shape, dtype=dtype) for shape in shapes)
    agree(partial(ops.conv2d, padding=1), partial(F.conv2d, padding=1), *tensors)


def test_an_empty_batch(randn):
    x = randn(0, 2, 5, 5)
    assert ops.conv2d(x, randn(3, 2, 2, 2)).shape == (0, 3, 4, 4)
    assert ops.depthwise_conv2d(x, randn(2, 1, 2, 2)).shape == (0, 2, 4, 4)
    assert ops.col2im(ops.im2col(x, 2), 5, 2).shape == x.shape


def test_wide_indices(randn, agree, monkeypatch):
    monkeypatch.setattr(sliding, "NARROW_INDICES", 0)
    x = randn(2, 3, 5, 6)
    agree(partial(ops.conv2d, padding=1), partial(F.conv2d, padding=1), x, randn(4, 3, 3, 3))
    agree(ops.depthwise_conv2d, depthwise, x, randn(3, 1, 2, 2))
    columns = agree(partial(ops.im2col, kernel_size=2), partial(F.unfold, kernel_size=2), x)
    agree(lambda x: ops.col2im(x, (5, 6), 2), lambda x: F.fold(x, (5, 6), 2), columns)
