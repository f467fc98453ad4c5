"""Tensors of more than 2^31 elements, in float16.

Each repeats a random block, so the result must repeat the block's own. An offset that wrapped
would land on other values, since no block's size divides 2^32.
"""

from functools import partial

import pytest
import torch
import torch.nn.functional as F

import whisper_gpu_kernels as ops

pytestmark = pytest.mark.cuda

ELEMENTS = 2**31 + 2**26


def randn(*shape):
    return torch.randn(shape, dtype=torch.float16, device="cuda")


@pytest.fixture(autouse=True)
def room():
    if torch.cuda.mem_get_info()[0] < 10 * ELEMENTS:
        pytest.skip("needs 22 GB of free GPU memory")
    torch.manual_seed(0)
    yield
    torch.cuda.empty_cache()


def assert_repeats(result, expected):
    """The extremes over the repeats bound all of them, and take no memory."""
    for extreme in result.aminmax(dim=0):
        torch.testing.assert_close(extreme.float(), expected.float(), rtol=2e-3, atol=2e-3)


def repeated(block):
    return block.expand(ELEMENTS // block.numel() + 1, *block.shape).contiguous()


def check_batch(call, oracle, block, channels_last=False):
    x = repeated(block.movedim(0, -1)).movedim(-1, 1) if channels_last else repeated(block)
    assert_repeats(call(x), oracle(block[None].float())[0])


def test_the_first_axis_as_a_batch():
    block = randn(3, 50, 1008)
    check_batch(ops.exp, torch.exp, block)
    check_batch(ops.layer_norm, partial(F.layer_norm, normalized_shape=[1008]), block)
    check_batch(ops.softmax, partial(torch.softmax, dim=-1), block)
    check_batch(partial(ops.log_softmax, dim=2), partial(torch.log_softmax, dim=2), block)
    check_batch(partial(ops.reduce, op="sum", axes=[1, 3]), lambda x: x.sum((1, 3)), block)


def test_one_line():
    x = torch.zeros(ELEMENTS, dtype=torch.float16, device="cuda")
    x[-3:] = torch.tensor([-7, 30, 29])
    assert ops.min_max(x) == (-7, 30)
    assert ops.reduce(x, "l1") == 66
    tail = x[-4:].double()
    probabilities = tail.exp() / (tail.exp().sum() + ELEMENTS - 4)
    torch.testing.assert_close(ops.softmax(x)[-4:], probabilities.half())
    mean, square = tail.sum() / ELEMENTS, tail.square().sum() / ELEMENTS
    torch.testing.assert_close(ops.layer_norm(x, eps=1)[-4:], ((tail - mean) / (1 + square)).half())


def test_steps_of_over_a_billion():
    x = torch.zeros(3, ELEMENTS // 2, dtype=torch.float16, device="cuda")
    x[2] = 5
    assert ops.min_max(ops.reduce(x, "max", [0])) == (5, 5)


@pytest.mark.parametrize("channels_last", [False, True])
def test_convolutions(channels_last):
    block, dense, single = randn(24, 60, 62), randn(24, 24, 3, 3) / 16, randn(24, 1, 3, 3)
    for call, weight, groups in [(ops.conv2d, dense, 1), (ops.depthwise_conv2d, single, 24)]:
        oracle = partial(F.conv2d, weight=weight.float().cpu(), padding=1, groups=groups)
        check_batch(
            partial(call, weight=weight, padding=1),
            lambda x, oracle=oracle: oracle(x.cpu()).cuda(),
            block,
            channels_last,
        )


def test_conv1d_of_one_recording():
    block, weight = randn(1000, 24), randn(24, 24, 2) / 8
    y = ops.conv1d(repeated(block).flatten(0, 1).T[None], weight, stride=2)
    expected = F.conv1d(block.T.float().cpu(), weight.float().cpu(), stride=2)
    assert_repeats(y[0].T.view(-1, 500, 24), expected.T.cuda())


def test_columns():
    window = {"kernel_size": 2, "stride": 2}
    check_batch(partial(ops.im2col, **window), partial(F.unfold, **window), randn(5, 60, 62))
    window["output_size"] = (60, 62)
    check_batch(partial(ops.col2im, **window), partial(F.fold, **window), randn(20, 930))
