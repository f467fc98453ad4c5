"""What every call promises: clear refusals, the right GPU, and no Triton without one."""

import subprocess
import sys

import pytest
import torch
from torch import ones

import whisper_gpu_kernels as ops
from whisper_gpu_kernels.library import dispatch

# Each with the shapes of its tensors, and its other arguments.
CALLS = {
    "layer_norm": ([(2, 3), (3,), (3,)], []),
    "softmax": ([(2, 3)], []),
    "log_softmax": ([(2, 3)], []),
    "exp": ([(2, 3)], []),
    "min_max": ([(2, 3)], []),
    "reduce": ([(2, 3)], ["sum"]),
    "conv1d": ([(1, 2, 5), (3, 2, 2), (3,)], []),
    "conv2d": ([(1, 2, 5, 5), (3, 2, 2, 2), (3,)], []),
    "depthwise_conv2d": ([(1, 2, 5, 5), (2, 1, 2, 2), (2,)], []),
    "im2col": ([(1, 2, 5, 5)], [2]),
    "col2im": ([(1, 8, 16)], [5, 2]),
}
SEVERAL_TENSORS = [name for name, (shapes, _) in CALLS.items() if len(shapes) > 1]


def call(name, change, device="cpu"):
    """Call with the last tensor changed."""
    shapes, others = CALLS[name]
    *tensors, last = (ones(shape, device=device) for shape in shapes)
    return getattr(ops, name)(*tensors, change(last), *others)


def test_every_public_function_is_listed():
    assert set(ops.__all__) == {*CALLS, "Backend", "Operations", "for_device"}


@pytest.mark.parametrize("name", CALLS)
def test_a_gradient_is_refused_only_where_one_is_needed(name):
    with pytest.raises(ValueError, match="requires a gradient"):
        call(name, torch.nn.Parameter)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            torch.testing.assert_close(call(name, torch.nn.Parameter), call(name, torch.clone))


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (torch.Tensor.double, "has dtype torch.float64"),
        (torch.Tensor.int, "has dtype torch.int32"),
        (torch.Tensor.numpy, "must be a torch.Tensor, not ndarray"),
        (torch.Tensor.to_sparse, "must be dense"),
    ],
)
def test_other_types_are_refused(name, change, message):
    with pytest.raises(TypeError, match=message):
        call(name, change)


@pytest.mark.parametrize("name", SEVERAL_TENSORS)
def test_tensors_must_match(name):
    with pytest.raises(TypeError, match=r"bias has dtype torch.float16, but x has torch.float32"):
        call(name, torch.Tensor.half)
    with pytest.raises(ValueError, match="bias is on device meta, but x is on cpu"):
        call(name, lambda bias: bias.to("meta"))
    with pytest.raises(ValueError, match=r"bias has shape \(1,\), but must have \(\d,\)"):
        call(name, lambda bias: bias[:1])


IMAGE, FILTERS = ones(1, 2, 5, 5), ones(3, 2, 2, 2)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ops.layer_norm(ones(())), "x has shape ()"),
        (lambda: ops.layer_norm(ones(3), ones(2, 3)), "weight has shape (2, 3)"),
        (lambda: ops.layer_norm(ones(2, 3), residual=ones(3)), "residual has shape (3,)"),
        (lambda: ops.layer_norm(ones(3), eps=-1), "eps is -1"),
        (lambda: ops.softmax(ones(2, 3), 2), "dim 2 is out of range for x of shape (2, 3)"),
        (lambda: ops.layer_norm(ones(3), None, None, ones(3)), "eps must be a number"),
        (lambda: ops.softmax(ones(2, 3), None), "dim is None, but must be an integer"),
        (lambda: ops.softmax(ones(2, 3), 1, torch.float32), "smooth is torch.float32"),
        (lambda: ops.reduce(ones(2, 3), "sum", [0.5]), "axis is 0.5, but must be an integer"),
        (lambda: ops.reduce(ones(2, 3), "sum", [-3]), "axis -3 is out of range"),
        (lambda: ops.reduce(ones(2, 3), "sum", [1, -1]), "axes [1, -1] name an axis twice"),
        (lambda: ops.reduce(ones(2), "median"), "op is 'median', but must be one of 'l1'"),
        (lambda: ops.conv1d(IMAGE, FILTERS), "must be (batch, channels, length)"),
        (lambda: ops.conv2d(IMAGE, FILTERS[0]), "weight has shape (2, 2, 2)"),
        (lambda: ops.conv2d(IMAGE, FILTERS[:, :1]), "x has 2 channels"),
        (lambda: ops.conv2d(IMAGE, FILTERS, stride=0), "stride is 0, but must be at least 1"),
        (lambda: ops.conv2d(IMAGE, FILTERS, stride=(1, 1, 1)), "a sequence of 2"),
        (lambda: ops.conv2d(IMAGE, FILTERS, stride=1.5), "stride is 1.5"),
        (lambda: ops.conv2d(IMAGE, FILTERS, padding=-1), "padding is -1"),
        (lambda: ops.conv2d(IMAGE, FILTERS, padding="full"), "padding is 'full'"),
        (lambda: ops.conv2d(IMAGE, FILTERS, dilation=5), "does not fit an image of shape (5, 5)"),
        (lambda: ops.conv2d(IMAGE, FILTERS, activation="tanh"), "activation is 'tanh'"),
        (lambda: ops.depthwise_conv2d(IMAGE, FILTERS), "(a multiple of 2, 1, height, width)"),
        (lambda: ops.im2col(ones(5, 5), 2), "x has shape (5, 5)"),
        (lambda: ops.col2im(ones(1, 8, 15), 5, 2), "must be (batch, channels * 4, 16)"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises((ValueError, TypeError)) as error:
        mistake()
    assert message in str(error.value)


def test_padding_stride_and_dilation_may_be_given_in_that_order():
    x, named = torch.randn(1, 2, 9, 8), {"padding": 1, "stride": 2, "dilation": 3}
    columns = torch.nn.functional.unfold(x, 2, **named)
    torch.testing.assert_close(ops.im2col(x, 2, 1, 2, 3), columns)
    image = torch.nn.functional.fold(columns, (9, 8), 2, **named)
    torch.testing.assert_close(ops.col2im(columns, (9, 8), 2, 1, 2, 3), image)


def test_an_activation_may_be_given_by_position():
    actual = ops.depthwise_conv2d(IMAGE, 2 * ones(2, 1, 2, 2), None, 1, 0, 1, "relu6")
    assert actual.unique().tolist() == [6]


def test_the_cpu_needs_no_triton():
    script = (
        "import sys, torch; from whisper_gpu_kernels import softmax; "
        "print(softmax(torch.ones(2)).tolist(), 'triton' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script]) == b"[0.5, 0.5] False\n"


@pytest.mark.cuda
@pytest.mark.parametrize("name", CALLS)
def test_every_gpu_runs_the_kernels_whichever_is_current(name):
    expected = call(name, torch.clone)
    for index in range(torch.cuda.device_count()):
        actual = call(name, torch.clone, f"cuda:{index}")
        torch.testing.assert_close(actual, expected, check_device=False)
        assert torch.cuda.current_device() == 0


@pytest.mark.cuda
def test_a_gpu_without_the_kernels_also_convolves_in_float32(monkeypatch):
    monkeypatch.setattr(dispatch, "kernels_for", lambda _: None)
    x, weight = torch.randn(8, 64, 32, 32), torch.randn(64, 64, 3, 3) / 24
    actual = ops.conv2d(x.cuda(), weight.cuda()).cpu()
    torch.testing.assert_close(actual, ops.conv2d(x, weight), rtol=0, atol=1e-4)
