"""pyannote's segmentation 3.0: which of up to three voices speak in each frame of 10 s of audio.

The network is a bank of band-pass filters (SincNet), four bidirectional LSTM layers and a head.
Its three voices are numbered anew in every chunk.
"""

from collections.abc import Callable, Mapping
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import conv1d, group_norm, leaky_relu_, linear, max_pool1d

from whisper_gpu_kernels import Operations

N_VOICES = 3
FRAME = 270  # samples from one frame to the next
FRAME_REACH = 991  # samples that a frame's convolutions see
# The voices of each class that the network tells apart: nobody, one voice, or two at once.
_CLASSES = ((), (0,), (1,), (2,), (0, 1), (0, 2), (1, 2))

_FILTERS, _FILTER_STRIDE = "/sincnet/conv1d.0/Concat_2_output_0", 10
_HIDDEN = 128
# The ONNX file numbers its nameless tensors. An LSTM layer has three in a row, from these.
_LSTM_LAYERS = (783, 826, 869, 912)
_HEAD = ((915, "linear.0"), (916, "linear.1"), (917, "classifier"))
# Chunks that are filtered at once. One chunk's output fits a CPU's cache; on a GPU it takes 21 MB.
_FILTERED_ON_CPU, _FILTERED_ON_GPU = 1, 8


class Segmenter:
    def __init__(
        self, tensors: Mapping[str, Tensor], device: torch.device, kernels: Operations | None = None
    ) -> None:
        """`kernels` run a layer's recurrence in one launch, where torch needs one for each step."""
        self._tensors = {k: v.to(device) for k, v in tensors.items() if "LSTM" not in k}
        state = {name: each.to(device) for name, each in _lstm_state(tensors).items()}
        self._lstm = partial(_lstm_on_kernels, kernels, state) if kernels else _torch_lstm(state)
        membership = [[float(voice in voices) for voice in range(N_VOICES)] for voices in _CLASSES]
        self._membership = torch.tensor(membership, device=device)

    def activity(self, chunks: Tensor) -> Tensor:
        """(n, samples) to the probability that each voice speaks: (n, frames, N_VOICES)."""
        return self.log_probabilities(chunks).exp() @ self._membership

    def log_probabilities(self, chunks: Tensor) -> Tensor:
        """(n, samples) to (n, frames, classes)."""
        parts = chunks.split(_FILTERED_ON_CPU if chunks.is_cpu else _FILTERED_ON_GPU)
        x = self._lstm(torch.cat([self._features(part) for part in parts]))
        for index, (number, name) in enumerate(_HEAD):
            x = leaky_relu_(x) if index else x
            x = linear(x, self._tensors[f"onnx::MatMul_{number}"].T, self._tensors[f"{name}.bias"])
        return x.log_softmax(-1)

    def _features(self, chunks: Tensor) -> Tensor:
        """(n, samples) to (n, frames, 60)."""

        def weights(name: str) -> tuple[Tensor, Tensor]:
            return self._tensors[f"sincnet.{name}.weight"], self._tensors[f"sincnet.{name}.bias"]

        def normalise(x: Tensor, name: str) -> Tensor:
            return group_norm(x, x.shape[1], *weights(name))  # each channel, over time

        convolve = _convolve_by_product if chunks.is_cuda else conv1d
        x = normalise(chunks[:, None], "wav_norm1d")
        x = convolve(x, self._tensors[_FILTERS], stride=_FILTER_STRIDE).abs_()
        for layer in range(3):
            x = convolve(x, *weights(f"conv1d.{layer}")) if layer else x
            x = leaky_relu_(normalise(max_pool1d(x, 3), f"norm1d.{layer}"))
        return x.mT


def _convolve_by_product(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, stride: int = 1
) -> Tensor:
    """`conv1d` without cuDNN, which rounds to TF32.

    The norms raise that noise in the quiet bands, until it moves a probability by as much as 0.15.
    """
    windows = x.mT.unfold(1, weight.shape[2], stride)  # (n, time, channels, taps)
    return linear(windows.flatten(2).contiguous(), weight.flatten(1), bias).mT.contiguous()


def _lstm_state(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """ONNX stacks the two directions, and orders the gates i, o, f, c. torch has i, f, c, o."""
    state = {}
    for layer, first in enumerate(_LSTM_LAYERS):
        biases, inputs, hidden = (tensors[f"onnx::LSTM_{first + n}"] for n in range(3))
        parts = {"weight_ih": inputs, "weight_hh": hidden}
        parts["bias_ih"], parts["bias_hh"] = biases.chunk(2, dim=1)
        for name, both in parts.items():
            both = both.unflatten(1, (4, _HIDDEN))[:, [0, 2, 3, 1]].flatten(1, 2).contiguous()
            state[f"{name}_l{layer}"], state[f"{name}_l{layer}_reverse"] = both
    return state


def _torch_lstm(state: dict[str, Tensor]) -> Callable[[Tensor], Tensor]:
    shape = state["weight_ih_l0"].shape[1], _HIDDEN, len(_LSTM_LAYERS)
    # Made without memory, since initial weights would be drawn from the caller's random numbers.
    lstm = torch.nn.LSTM(
        *shape, batch_first=True, bidirectional=True, device="meta", dtype=torch.float32
    )
    lstm.requires_grad_(False).eval().load_state_dict(state, assign=True)
    lstm.flatten_parameters()  # for cuDNN
    return lambda x: lstm(x)[0]


def _lstm_on_kernels(kernels: Operations, state: dict[str, Tensor], x: Tensor) -> Tensor:
    lengths = torch.full((len(x),), x.shape[1], dtype=torch.int32, device=x.device)

    def run(x: Tensor, name: str) -> Tensor:
        bias = state[f"bias_ih_{name}"] + state[f"bias_hh_{name}"]
        gates, start = linear(x, state[f"weight_ih_{name}"], bias), x.new_zeros(len(x), 2, _HIDDEN)
        return kernels.lstm(gates, state[f"weight_hh_{name}"], lengths, start)

    for layer in range(len(_LSTM_LAYERS)):
        x = torch.cat([run(x, f"l{layer}"), run(x.flip(1), f"l{layer}_reverse").flip(1)], -1)
    return x
