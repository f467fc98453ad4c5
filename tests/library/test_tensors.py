from functools import partial
from math import inf, nan

import pytest
import torch
import torch.nn.functional as F

import whisper_gpu_kernels as ops

# Each takes the axes as a tuple.
REDUCTIONS = {
    "l1": lambda x, dim: x.abs().sum(dim),
    "l2": lambda x, dim: x.square().sum(dim).sqrt(),
    "log_sum": lambda x, dim: x.sum(dim).log(),
    "log_sum_exp": torch.logsumexp,
    "max": torch.amax,
    "mean": torch.mean,
    "min": torch.amin,
    "prod": lambda x, dim: x.movedim(dim, tuple(range(len(dim)))).flatten(0, len(dim) - 1).prod(0),
    "sum": torch.sum,
    "sum_square": lambda x, dim: x.square().sum(dim),
}

STRIDED = {
    "transposed": lambda x: x.permute(2, 0, 1),
    "sliced": lambda x: x[1:, ::2, 3:],
    "stepped": lambda x: x[..., ::3],
    "expanded": lambda x: x[:, :1].expand(-1, 5, -1),
}


def smooth_softmax(x, dim):
    x = x.movedim(dim, -1)
    return F.pad(x, (0, 1)).softmax(-1)[..., :-1].movedim(-1, dim)


SOFTMAXES = {
    "softmax": (ops.softmax, torch.softmax),
    "smooth": (partial(ops.softmax, smooth=True), smooth_softmax),
    "log": (ops.log_softmax, torch.log_softmax),
}


@pytest.fixture(params=SOFTMAXES)
def check_softmax(request, agree):
    calls = SOFTMAXES[request.param]
    return lambda x, dim: agree(*(partial(call, dim=dim) for call in calls), x)


@pytest.fixture
def check_reduce(agree):
    def check(x, op, *axes):
        agree(partial(ops.reduce, op=op, axes=axes), partial(REDUCTIONS[op], dim=axes), x)

    return check


def layer_norm(x, weight=None, bias=None, eps=1e-5):
    return F.layer_norm(x, x.shape[-1:] if weight is None else weight.shape, weight, bias, eps)


def special_rows(x):
    """Seven rows, and six of them with values that need care."""
    x[0, : x.shape[1] // 2 + 1] = -inf
    x[1] = -inf
    x[2, -2] = nan
    x[3, 1] = inf
    x[4] += 1e4
    x[5] = 3
    return x


def test_every_dtype(randn, agree, check_reduce, dtype):
    x, weight, bias = (randn(*shape, dtype=dtype) for shape in [(5, 300), (300,), (300,)])
    agree(ops.layer_norm, layer_norm, x, weight, bias)
    agree(ops.softmax, partial(torch.softmax, dim=-1), x)
    agree(ops.log_softmax, partial(torch.log_softmax, dim=-1), x)
    agree(ops.exp, torch.exp, x)
    agree(lambda x: torch.stack(ops.min_max(x)), lambda x: torch.stack(x.aminmax()), x)
    check_reduce(x, "l2", 0)


def test_half_precision_accumulates_in_float32(place):
    x = torch.full((20000,), 300.0, dtype=torch.float16, device=place)
    assert ops.reduce(x, "mean") == 300
    assert ops.reduce(x, "l2") == torch.tensor(300 * 20000**0.5).half()


@pytest.mark.parametrize(("shape", "dim"), [((7, 77), 1), ((7, 33000), 1), ((7, 2100), 0)])
def test_softmax_of_masks_and_special_values(randn, check_softmax, shape, dim):
    x = special_rows(randn(*shape))
    check_softmax(x if dim else x.T.contiguous(), dim)


def test_softmax_of_one_long_row(randn, check_softmax):
    x = 3 * randn(40001)
    x[:20000] = -inf
    check_softmax(x, 0)


@pytest.mark.parametrize(
    ("shape", "launches"),
    [
        ((1, 4096), ["normalise_kernel"]),
        ((2, 40000), ["normalise_kernel"]),
        ((1, 40000), ["reduce_kernel", "reduce_kernel", "normalise_kernel"]),
    ],
)
def test_only_rows_that_are_long_and_few_are_split(kernels, device, shape, launches):
    ops.softmax(torch.zeros(shape, device=device))
    assert kernels.launched == launches


def test_softmax_of_a_scalar_and_of_nothing(randn, check_softmax):
    assert ops.softmax(randn()).tolist() == 1
    for shape in [(0, 3), (3, 0)]:
        check_softmax(randn(*shape), 1)


@pytest.mark.parametrize("view", STRIDED)
def test_strided_input(randn, agree, check_reduce, view):
    x = STRIDED[view](randn(3, 6, 20))
    agree(ops.exp, torch.exp, x)
    agree(ops.layer_norm, layer_norm, x)
    agree(partial(ops.softmax, dim=1), partial(torch.softmax, dim=1), x)
    check_reduce(x, "sum", 0, -1)


@pytest.mark.parametrize("length", [261, 1025, 16389])
def test_lines_with_every_misalignment(randn, agree, check_reduce, length):
    x = randn(9, length, dtype=torch.float16)
    x[:, :2] += 3  # so that the edges count
    x[:, -2:] += 4
    for rows in (x[:8], x[1:3]):  # in step with the result, and out of step
        agree(ops.log_softmax, partial(torch.log_softmax, dim=-1), rows)
        agree(ops.layer_norm, layer_norm, rows, x[8])
        agree(ops.exp, torch.exp, rows[:, 1:])
        check_reduce(rows, "l2", 1)


def test_exp_of_special_values(place, agree):
    x = torch.tensor([-inf, -100, -20, 0, 1e-8, 20, 88, inf, nan], device=place)
    torch.testing.assert_close(ops.exp(x), x.exp(), rtol=1e-5, atol=1e-40, equal_nan=True)
    agree(ops.exp, torch.exp, x[3])
    agree(ops.exp, torch.exp, x[:0])


@pytest.mark.parametrize("shape", [(2, 3, 50), (2, 33000), (1, 40001)])
def test_layer_norm_with_a_residual(randn, agree, shape):
    x, residual, affine = randn(*shape), randn(*shape, 2)[..., 0], randn(shape[-1], 2)
    before = residual.clone()
    agree(
        lambda x, residual, *affine: ops.layer_norm(x, *affine, 0.1, residual=residual),
        lambda x, residual, *affine: layer_norm(x + residual, *affine, 0.1),
        *(x, residual, *affine.T),
    )
    assert torch.equal(residual, before)


def test_layer_norm_with_a_weight_or_a_bias_alone(randn, agree):
    x, affine = randn(3, 4, 10), randn(4, 10)
    agree(ops.layer_norm, layer_norm, x, affine)
    agree(lambda x, b: ops.layer_norm(x, bias=b), lambda x, b: layer_norm(x, bias=b), x, affine[0])


@pytest.mark.parametrize("shape", [(3, 1280), (2, 33000), (1, 40001)])
def test_layer_norm_when_the_mean_dwarfs_the_variance(randn, agree, shape):
    agree(ops.layer_norm, layer_norm, 1e5 + randn(*shape) / 10)
    assert ops.layer_norm(12345.678 + 0 * randn(*shape)).abs().max() < 1e-5


def test_layer_norm_of_special_values(randn, agree):
    agree(ops.layer_norm, layer_norm, special_rows(randn(7, 77)))
    agree(ops.layer_norm, layer_norm, randn(0, 77))


@pytest.mark.parametrize("op", REDUCTIONS)
def test_reduce_over_axes_that_are_apart(randn, check_reduce, op):
    check_reduce(1 + randn(3, 4, 5, 2) / 8, op, 0, -2)


@pytest.mark.parametrize("op", REDUCTIONS)
def test_reduce_of_special_values(randn, check_reduce, op):
    check_reduce(special_rows(1 + randn(7, 5) / 8)[[0, 1, 2, 3, 5, 6]], op, 1)


@pytest.mark.parametrize(
    ("shape", "axis", "op"),
    [
        ((300001,), 0, "mean"),
        ((2, 20000), 1, "log_sum_exp"),
        ((700, 40), 0, "l1"),
        ((3, 300, 5), 1, "min"),
    ],
)
def test_reduce_in_parts(randn, check_reduce, shape, axis, op):
    check_reduce(1 + randn(*shape), op, axis)


def test_reduce_with_no_axes(randn, agree):
    x = randn(2, 3)
    agree(lambda x: ops.reduce(x, "sum", [], keepdims=True), lambda x: x.sum().view(1, 1), x)
    agree(lambda x: ops.reduce(x, "sum_square", noop_with_empty_axes=True), torch.square, x)
    agree(lambda x: ops.reduce(x, "l1"), torch.abs, x[0, 0])


def test_reduce_of_nothing(randn):
    results = {op: ops.reduce(randn(2, 0, 3), op, [0, 1]).tolist() for op in REDUCTIONS}
    identities = {"log_sum": -inf, "log_sum_exp": -inf, "max": -inf, "min": inf, "prod": 1}
    assert torch.tensor(results.pop("mean")).isnan().all()
    assert results == {op: [identities.get(op, 0)] * 3 for op in results}


def test_min_max(randn):
    x = randn(5, 4001)[:, 1:]
    assert ops.min_max(x) == (x.min(), x.max())
    assert ops.min_max(x[:0]) == (inf, -inf)
    x[3, 77] = nan
    assert torch.stack(ops.min_max(x)).isnan().all()
