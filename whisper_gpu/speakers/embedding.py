"""CAM++, by 3D-Speaker: two seconds of a voice to a vector that is near that voice's others.

A small residual network over frequency and time feeds three blocks of densely connected layers.
The mean and the deviation of their output over time are projected to the embedding.
"""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import conv2d, linear, normalize

from .filterbank import HOP, WINDOW, Filterbank

N_DIMENSIONS = 192
# The layers take their context from each 200 frames apart. Up to that length it is one mean.
MOST_SAMPLES = WINDOW + 199 * HOP

_BLOCKS = ((12, 1), (24, 2), (16, 2))  # layers, and the dilation of their convolution
_GROWTH = 32  # channels that each layer adds
_NORM_EPSILON = 1e-5
_CPU_BATCH = 4  # more would push the activations out of the cache

Affine = tuple[Tensor, Tensor]  # a weight or a scale, and a bias


class _Layer(NamedTuple):
    norm: Affine
    narrow: Affine  # to 128 channels
    taps: Tensor  # (3 * _GROWTH, 128): the convolution's three taps, as one product
    squeeze: Affine  # the two layers that make a gate for each channel out of the context
    excite: Affine


class Embedder:
    def __init__(self, tensors: Mapping[str, Tensor], device: torch.device) -> None:
        self._filterbank = Filterbank(device)
        read = _Reader(tensors, device)
        self._first = read.convolution("head.conv1", "head.bn1")
        self._residual = [
            (
                read.convolution(f"{name}.conv1", f"{name}.bn1"),
                read.convolution(f"{name}.conv2", f"{name}.bn2"),
                None if index else read.convolution(f"{name}.shortcut.0", f"{name}.shortcut.1"),
            )
            for layer in (1, 2)
            for index, name in enumerate((f"head.layer{layer}.0", f"head.layer{layer}.1"))
        ]
        self._last = read.convolution("head.conv2", "head.bn2")
        self._entry = read.entry("xvector.tdnn.linear", "xvector.tdnn.nonlinear.batchnorm")
        self._blocks = [
            (
                [read.layer(f"xvector.block{block}.tdnnd{n + 1}") for n in range(n_layers)],
                dilation,
                read.norm(f"xvector.transit{block}.nonlinear.batchnorm"),
                read.linear(f"xvector.transit{block}.linear"),
            )
            for block, (n_layers, dilation) in enumerate(_BLOCKS, start=1)
        ]
        self._exit = read.norm("xvector.out_nonlinear.batchnorm")
        self._output = read.linear("xvector.dense.linear", "xvector.dense.nonlinear.batchnorm")

    def embed(self, pieces: Tensor) -> Tensor:
        """(n, samples), of at most MOST_SAMPLES, to (n, N_DIMENSIONS) of length one."""
        parts = pieces.split(_CPU_BATCH) if pieces.is_cpu else [pieces]
        return normalize(torch.cat([self.forward(self.features(part)) for part in parts]))

    def features(self, pieces: Tensor) -> Tensor:
        features = self._filterbank(pieces)
        return features - features.mean(1, keepdim=True)

    def forward(self, features: Tensor) -> Tensor:
        """(n, frames, 80) to (n, N_DIMENSIONS)."""
        parts = features.split(1) if features.is_cpu else [features]
        x = torch.cat([self._front(part) for part in parts])
        for layers, dilation, norm, transit in self._blocks:
            x = linear(_normed(_dense_block(x, layers, dilation), norm), *transit)
        deviation, mean = torch.std_mean(_normed(x, self._exit), dim=1)
        return linear(torch.cat([mean, deviation], -1), *self._output)

    def _front(self, features: Tensor) -> Tensor:
        """(n, frames, 80) to (n, frames / 2, 128). Each stride of (2, 1) halves the frequencies."""
        x = features.transpose(1, 2)[:, None].contiguous()
        x = conv2d(x, *self._first, padding=1).relu_().contiguous(memory_format=torch.channels_last)
        for first, second, shortcut in self._residual:
            y = conv2d(x, *first, stride=(2, 1) if shortcut else 1, padding=1).relu_()
            x = conv2d(x, *shortcut, stride=(2, 1)) if shortcut else x
            x = conv2d(y, *second, padding=1).add_(x).relu_()
        x = conv2d(x, *self._last, stride=(2, 1), padding=1).relu_()
        return conv2d(x, *self._entry, stride=(1, 2), padding=(0, 2)).relu_()[:, :, 0].mT


def _dense_block(first: Tensor, layers: list[_Layer], dilation: int) -> Tensor:
    """(n, frames, channels), to which each layer adds _GROWTH that it makes of all before them."""
    n, n_frames, width = first.shape
    x = first.new_empty(n, n_frames, width + len(layers) * _GROWTH)
    x[..., :width] = first
    for layer in layers:
        hidden = linear(_normed(x[..., :width], layer.norm), *layer.narrow).relu_()
        before, centre, after = linear(hidden, layer.taps).chunk(3, -1)
        centre[:, dilation:].add_(before[:, :-dilation])
        centre[:, :-dilation].add_(after[:, dilation:])
        context = linear(hidden.mean(1, keepdim=True), *layer.squeeze).relu_()
        gate = linear(context, *layer.excite).sigmoid_()
        torch.mul(centre, gate, out=x[..., width : width + _GROWTH])
        width += _GROWTH
    return x


def _normed(x: Tensor, norm: Affine) -> Tensor:
    scale, bias = norm
    return torch.addcmul(bias, x, scale).relu_()


class _Reader:
    """Takes layers from the checkpoint, with each batch norm folded into the product before it."""

    def __init__(self, tensors: Mapping[str, Tensor], device: torch.device) -> None:
        self._tensors, self._device = tensors, device

    def norm(self, name: str) -> Affine:
        return self._placed(*self._norm(name))

    def linear(self, name: str, norm: str | None = None) -> Affine:
        weight, bias = self._folded(name, norm)
        return self._placed(weight.flatten(1), bias)

    def convolution(self, name: str, norm: str) -> Affine:
        weight, bias = self._folded(name, norm)
        return self._placed(weight.contiguous(memory_format=torch.channels_last), bias)

    def entry(self, name: str, norm: str) -> Affine:
        """A convolution over time, as one whose kernel spans the 10 frequencies of 32 channels."""
        weight, bias = self._folded(name, norm)
        weight = weight.unflatten(1, (32, 10)).contiguous(memory_format=torch.channels_last)
        return self._placed(weight, bias)

    def layer(self, name: str) -> _Layer:
        taps = self._tensors[f"{name}.cam_layer.linear_local.weight"].permute(2, 0, 1).flatten(0, 1)
        weight, bias = self.linear(f"{name}.cam_layer.linear1")
        return _Layer(
            self.norm(f"{name}.nonlinear1.batchnorm"),
            self.linear(f"{name}.linear1", f"{name}.nonlinear2.batchnorm"),
            taps.to(self._device),
            (2 * weight, bias),  # the context is the mean of the whole plus that of 200 frames
            self.linear(f"{name}.cam_layer.linear2"),
        )

    def _norm(self, name: str) -> Affine:
        tensors = self._tensors
        scale = (tensors[f"{name}.running_var"] + _NORM_EPSILON).rsqrt()
        scale = scale * tensors.get(f"{name}.weight", 1.0)
        return scale, tensors.get(f"{name}.bias", 0.0) - scale * tensors[f"{name}.running_mean"]

    def _folded(self, name: str, norm: str | None) -> Affine:
        weight = self._tensors[f"{name}.weight"]
        if norm is None:
            return weight, self._tensors.get(f"{name}.bias", weight.new_zeros(len(weight)))
        scale, bias = self._norm(norm)
        return weight * scale.view(-1, *[1] * (weight.ndim - 1)), bias

    def _placed(self, weight: Tensor, bias: Tensor) -> Affine:
        return weight.to(self._device), bias.to(self._device)
