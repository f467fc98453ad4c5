from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

from whisper_gpu_kernels import batched, reference
from whisper_gpu_kernels.caches import CacheLayout
from whisper_gpu_kernels.fused import Fused, tiles
from whisper_gpu_kernels.fused.gemm import GemmTile, Scales, gemm
from whisper_gpu_kernels.weights import fold_norm

GEMM_TILES = {name: tile for name, tile in vars(tiles).items() if isinstance(tile, GemmTile)}
GEMM_TILES = {name: tile for name, tile in GEMM_TILES.items() if "EIGHT_BIT" not in name}
GEMM_TILES |= {f"ONE_WAVE-{index}": tile for index, tile in enumerate(tiles.ONE_WAVE)}


def floats(*tensors):
    return [tensor.float().clone() for tensor in tensors]


@pytest.mark.parametrize(("n_samples", "n_mels"), [(400, 80), (3777, 80), (6001, 128)])
def test_log_mel(fused, device, n_samples, n_mels):
    torch.manual_seed(0)
    samples, filters = torch.randn(n_samples).to(device), torch.rand(n_mels, 201).to(device)
    samples[1000:2000] = 0
    expected = reference.log_mel(samples, filters, 160)
    torch.testing.assert_close(fused.log_mel(samples, filters, 160), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("shape", [(3, 77), (2, 5, 1280)])
def test_layer_norm(fused, randn, assert_close, shape):
    x, weight, bias = randn(*shape) + 30, randn(shape[-1]), randn(shape[-1])
    assert_close(fused.layer_norm(x), reference.layer_norm(x.float()))
    assert_close(fused.layer_norm(x, weight, bias), reference.layer_norm(*floats(x, weight, bias)))


def test_layer_norm_adds_into_the_residual(fused, randn, assert_close):
    x, residual = randn(7, 384), randn(7, 384)
    total = residual.float() + x
    assert_close(fused.layer_norm(x, residual=residual), reference.layer_norm(total))
    assert_close(residual, total)


LINEAR_SHAPES = [
    (1, 384, 40),
    (1, 72, 40),
    (1, 3072, 24),
    (5, 1280, 40),
    (7, 3072, 24),
    (13, 384, 72),
    (67, 200, 136),
    (131, 3072, 72),
    (1300, 200, 264),
]


@pytest.mark.parametrize(("rows", "inputs", "outputs"), LINEAR_SHAPES)
def test_linear_after_a_norm_with_gelu(fused, randn, assert_close, dtype, rows, inputs, outputs):
    x, weight, bias = 3 * randn(rows, inputs) + 1, randn(outputs, inputs) / 16, randn(outputs)
    gain, shift = randn(inputs), randn(inputs)
    normed = F.layer_norm(x.float(), (inputs,), *floats(gain, shift))
    expected = F.gelu(F.linear(normed, *floats(weight, bias)))
    folded = fold_norm(weight, bias, gain, shift)
    assert_close(reference.linear(x.float(), *folded, normalize=True, gelu=True), expected)
    rounded = [part.to(dtype) for part in folded]
    assert_close(fused.linear(x, *rounded, normalize=True, gelu=True), expected)


@pytest.mark.parametrize(("rows", "inputs", "outputs"), LINEAR_SHAPES)
def test_linear_adds_into_the_residual(fused, randn, assert_close, rows, inputs, outputs):
    x, weight, bias = randn(rows, inputs), randn(outputs, inputs) / 16, randn(outputs)
    residual = randn(rows, outputs)
    expected = reference.linear(*floats(x, weight, bias), residual=residual.float().clone())
    assert fused.linear(x, weight, bias, residual=residual) is residual
    assert_close(residual, expected)


@pytest.mark.parametrize("name", GEMM_TILES)
def test_every_tile_on_ragged_edges(fused, randn, assert_close, dtype, name):
    tile = GEMM_TILES[name]
    if (name == "FLOAT32") != (dtype == torch.float32):
        pytest.skip("the tile is for the other precision")
    if fused.device.type == "cuda" and not fused.target.is_hopper and "OFF_HOPPER" not in name:
        tile = tile._replace(inputs=32, stages=2)
    x, weight, bias, out = randn(301, 200), randn(264, 200) / 16, randn(264), randn(301, 264)
    scales = randn(301).float()
    expected = out + F.linear(*floats(x, weight)) * scales[:, None] + bias
    two_multiprocessors = Fused(replace(fused.target, multiprocessors=2), fused.device)
    gemm(two_multiprocessors, tile, x, weight, bias, out, scales=Scales(scales), accumulate=True)
    assert_close(out, expected)


def test_gelu_is_exact_far_from_zero(fused, device):
    x = torch.cat([torch.linspace(-9, 9, 300), torch.tensor([-6e4, -100.0, 100.0, 6e4])]).to(device)
    actual = fused.linear(x.new_zeros(1, 16), x.new_zeros(len(x), 16), x, gelu=True)[0]
    torch.testing.assert_close(actual.double(), F.gelu(x.double()), atol=1e-6, rtol=1e-6)


@pytest.mark.parametrize("rows", [1, 5, 13, 70])
def test_logits(fused, randn, assert_close, rows):
    x, embedding = randn(rows, 384), randn(136, 384)
    logits = fused.logits(x, embedding)
    assert logits.dtype == torch.float32
    assert_close(logits, reference.logits(*floats(x, embedding)))


@pytest.mark.parametrize(("inputs", "stride"), [(80, 1), (37, 2)])
def test_conv_gelu(fused, randn, assert_close, inputs, stride):
    x, weight, bias = randn(2, 261, inputs), randn(70, 3, inputs) / 16, randn(70)
    expected = F.gelu(F.conv1d(*floats(x.mT.cpu(), weight.mT.cpu(), bias.cpu()), stride, 1)).mT
    expected = expected.to(x.device)
    assert_close(reference.conv_gelu(*floats(x, weight, bias), stride), expected)
    assert_close(fused.conv_gelu(x, weight, bias, stride), expected)
    positions = randn(*expected.shape[1:])
    assert_close(fused.conv_gelu(x, weight, bias, stride, positions), expected + positions)


@pytest.mark.parametrize("frames", [37, 256, 301])
def test_encoder_attention(fused, randn, assert_close, frames):
    qkv = 2 * randn(2, frames, 3 * 128)
    assert_close(fused.encoder_attention(qkv), reference.encoder_attention(qkv.float()))


def test_fill_cross_caches(fused, randn, assert_close, device, dtype):
    audio, weight, bias = randn(3, 101, 192), randn(4 * 192, 192) / 16, randn(4 * 192)
    caches = [CacheLayout(2, 3, 101, dtype, device).cross_cache().fill_(torch.nan) for _ in audio]
    expected = floats(*caches)
    addresses = torch.tensor([cache.data_ptr() for cache in caches], device=device)
    fused.fill_cross_caches(audio, weight, bias, caches, addresses)
    reference.fill_cross_caches(*floats(audio, weight, bias), expected, addresses)
    assert_close(torch.stack(caches), torch.stack(expected))


def test_lstm_matches_torch_and_keeps_its_state(fused, device):
    torch.manual_seed(0)
    oracle = torch.nn.LSTM(20, 128, batch_first=True).requires_grad_(False)
    x, start = torch.randn(3, 9, 20), torch.randn(3, 2, 128) / 2
    gates = F.linear(x, oracle.weight_ih_l0, oracle.bias_ih_l0 + oracle.bias_hh_l0)
    lengths = torch.tensor([9, 0, 4], dtype=torch.int32)
    expected, expected_state = torch.zeros(3, 9, 128), start.clone()
    for index in (0, 2):
        expected[index, : lengths[index]], after = oracle(
            x[index, : lengths[index]], start[index, :, None].unbind()
        )
        expected_state[index] = torch.cat(after)

    contenders = (reference, "cpu", 1e-5), (fused, device, 1e-3), (batched, device, 1e-3)
    for ops, where, tolerance in contenders:
        arguments = [
            each.to(where, copy=True) for each in (gates, oracle.weight_hh_l0, lengths, start)
        ]
        torch.testing.assert_close(ops.lstm(*arguments).cpu(), expected, atol=tolerance, rtol=0)
        torch.testing.assert_close(arguments[-1].cpu(), expected_state, atol=tolerance, rtol=0)
