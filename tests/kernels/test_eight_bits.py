"""The 8-bit kernels against references that round as they do, and those against float32."""

import json
import os
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F

from whisper_gpu_kernels import reference
from whisper_gpu_kernels.caches import CacheLayout, read_audio
from whisper_gpu_kernels.fused import tiles
from whisper_gpu_kernels.fused.gemm import Scales, gemm
from whisper_gpu_kernels.weights import FLOAT8, Form, balance, bounding_scales, fold_norm, quantize

WIDE, ROWS = Form(torch.int8, "wide"), Form(torch.int8, "rows")
BOUNDED = Form(FLOAT8, "bounded")
GPU_ONLY = pytest.mark.cuda


@pytest.fixture
def dtype():
    return torch.float16


def error(actual, expected):
    return float((actual.float() - expected).norm() / expected.norm())


def after_norm(randn, inputs, outputs):
    """Gains that differ a hundredfold, as Whisper's do."""
    gain = randn(inputs).exp().clamp(0.05, 5)
    return fold_norm(randn(outputs, inputs) / 32, randn(outputs), gain, randn(inputs))


CASES = [
    *((WIDE, rows, 2e-3) for rows in (1, 5, 13, 67, 200)),
    # A tie may round either way, so these differ in a few whole steps.
    (ROWS, 67, 3e-3),
    pytest.param(WIDE, 9001, 2e-3, marks=GPU_ONLY),
    pytest.param(ROWS, 9001, 3e-3, marks=GPU_ONLY),
]


@pytest.mark.parametrize(("form", "rows", "tolerance"), CASES)
def test_a_layer_after_a_norm(fused, randn, form, rows, tolerance):
    x = 3 * randn(rows, 384)
    x -= x.mean(dim=1, keepdim=True)  # rounded weights no longer cancel a mean exactly
    weight, bias = after_norm(randn, 384, 512 if rows > 1000 else 272)
    rounded = quantize(weight, form, balance(weight).half())
    expected = reference.linear(x.float(), rounded, bias, normalize=True, gelu=True)
    actual = fused.linear(x, rounded, bias.half(), normalize=True, gelu=True)
    assert error(actual, expected) < tolerance
    exact = reference.linear(x.float(), weight, bias, normalize=True, gelu=True)
    assert error(expected, exact) < 0.015


@pytest.mark.parametrize(("form", "rows", "tolerance"), CASES)
def test_a_layer_that_adds_into_the_residual(fused, randn, form, rows, tolerance):
    x, bias, residual = randn(rows, 3072), randn(48), randn(rows, 48)
    x[0, :] = 0
    weight = quantize(randn(48, 3072) / 32, form)
    expected = reference.linear(x.float(), weight, bias.float(), residual=residual.float())
    assert error(fused.linear(x, weight, bias, residual=residual), expected) < tolerance


@GPU_ONLY  # the interpreter does not round float8 to the nearest
@pytest.mark.parametrize("rows", [67, 9001])
def test_a_layer_rounds_its_output_for_a_bounded_one(fused, randn, rows):
    if fused.target.capability < 89:
        pytest.skip("this GPU has no float8")
    x, (weight, bias), last_bias = randn(rows, 384), after_norm(randn, 384, 5120), randn(512)
    bias[:3] = 100  # outliers, beside which a sum of low precision would lose the other terms
    first = quantize(weight, ROWS, balance(weight).half())
    second = quantize(randn(512, 5120) / 32, BOUNDED, bounding_scales(weight, bias))

    def both(ops, x):
        hidden = ops.linear(x, first, bias.to(x.dtype), normalize=True, gelu=True, feeds=second)
        assert hidden.dtype == FLOAT8
        return ops.linear(hidden, second, last_bias.to(x.dtype))

    actual, expected = both(fused, x), both(reference, x.float())
    assert error(actual, expected) < 1e-2
    assert error(actual - expected.mean(dim=0), expected - expected.mean(dim=0)) < 3e-2


@pytest.mark.parametrize("tile", tiles.ONE_WAVE)
def test_every_tile_that_widens_on_ragged_edges(fused, randn, tile):
    if fused.device.type == "cuda" and not fused.target.is_hopper:
        tile = tile._replace(inputs=32, stages=2)
    x, bias, out = randn(141, 272), randn(136), randn(141, 136)
    weight = quantize(randn(136, 272) / 16, WIDE)
    expected = reference.linear(x.float(), weight, bias.float(), residual=out.float())
    scales = Scales(outputs=weight.output_scales)
    gemm(fused, tile, x, weight.values, bias, out, scales=scales, accumulate=True)
    assert error(out, expected) < 2e-3


def test_the_worst_input_stays_within_the_bound(randn):
    weight, bias = after_norm(randn, 384, 64)
    hidden = reference.linear(weight, weight, bias.abs(), normalize=True)  # each row meets itself
    scaled = hidden.diagonal() * bounding_scales(weight, bias)
    torch.testing.assert_close(scaled, torch.full_like(scaled, 448), rtol=1e-2, atol=0)


@pytest.mark.parametrize("normalize", [False, True])
def test_rounding_does_not_hide_a_nan(fused, randn, normalize):
    x = randn(70, 128)
    x[3, 5], x[4, 0] = torch.nan, torch.inf
    y = fused.linear(x, quantize(randn(32, 128), ROWS), randn(32), normalize=normalize)
    assert (~y.isfinite()).all(dim=1).nonzero().flatten().tolist() == [3, 4]


def test_int8_cross_caches(fused, randn, device):
    audio, weight, bias = randn(3, 101, 192), randn(4 * 192, 192) / 16, randn(4 * 192)
    layout = CacheLayout(2, 3, 101, torch.float16, device, int8_audio=True)
    exact = F.linear(audio.float(), weight.float(), bias.float())
    exact = exact.unflatten(2, (2, 2, 3, 64)).permute(0, 2, 3, 4, 1, 5)
    for ops in (fused, reference):
        caches = [layout.cross_cache() for _ in audio]
        addresses = torch.tensor([cache.data_ptr() for cache in caches], device=device)
        ops.fill_cross_caches(audio, weight, bias, caches, addresses)
        assert error(torch.stack([read_audio(cache, ()) for cache in caches]), exact) < 7e-3


@pytest.mark.parametrize("outputs", [128, 4096])
@pytest.mark.parametrize("form", [WIDE, ROWS])
def test_the_cpus_products_match_the_imitation(randn, form, outputs):
    x, (weight, bias) = randn(9, 384).float().cpu(), after_norm(randn, 384, outputs)
    weight, bias = quantize(weight.cpu(), form, balance(weight).cpu()), bias.cpu()
    packed = reference.pack(weight)
    if reference.eight_bits._largest_input() == 127:
        assert packed.values.is_mkldnn
        assert packed.form == form
    dequantised = weight.values * weight.output_scales[:, None] * weight.input_scales
    is_wide = packed.form == WIDE
    expected = F.linear(x, dequantised, bias) if is_wide else reference.linear(x, weight, bias)
    assert error(reference.linear(x, packed, bias), expected) < 1e-4


def test_a_cpu_without_vnni_neither_overflows_nor_coarsens_the_weights():
    program = """
import torch
from whisper_gpu_kernels import reference, weights
ones = torch.ones(4096, 256)
weight = ones.index_fill(1, torch.arange(128), 126 / 127)  # which takes all eight bits
for inputs, outputs in ("rows", 4096), ("wide", 32), ("wide", 4096):
    packed = reference.pack(weights.quantize(weight[:outputs], weights.Form(torch.int8, inputs)))
    sums = [sign * reference.logits(sign * ones[:32], packed).mean().item() for sign in (1, -1)]
    print([packed.values.element_size(), int(packed.values.is_mkldnn), *sums])
"""
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment)
    exact = pytest.approx(128 + 128 * 126 / 127)
    expected = [[1, is_packed, exact, exact] for is_packed in (False, False, True)]
    assert list(map(json.loads, output.splitlines())) == expected
