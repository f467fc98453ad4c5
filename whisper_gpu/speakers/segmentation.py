"""pyannote's segmentation 3.0: which of up to three voices speak in each frame of 10 s of audio.

The network is a bank of band-pass filters (SincNet), four bidirectional LSTM layers and a head.
Its three voices are numbered anew in every chunk.
"""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn.functional import conv1d, instance_norm, leaky_relu_, linear, max_pool1d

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


class Segmenter:
    def __init__(
        self, tensors: Mapping[str, Tensor], device: torch.device, kernels: Operations | None = None
    ) -> None:
        """`kernels` run a layer's recurrence in one launch, where torch needs one for each step."""
        self._tensors = {k: v.to(device) for k, v in tensors.items() if "LSTM" not in k}
        self._kernels = kernels
        self._lstm = _as_torch_lstm(tensors, device)
        membership = [[float(voice in voices) for voice in range(N_VOICES)] for voices in _CLASSES]
        self._membership = torch.tensor(membership, device=device)

    def activity(self, chunks: Tensor) -> Tensor:
        """(n, samples) to the probability that each voice speaks: (n, frames, N_VOICES)."""
        return self.log_probabilities(chunks).exp() @ self._membership

    def log_probabilities(self, chunks: Tensor) -> Tensor:
        """(n, samples) to (n, frames, classes)."""
        # On a CPU, one chunk at a time keeps the filters' 5 MB of output in the cache.
        parts = chunks.split(1) if chunks.is_cpu else [chunks]
        x = torch.cat([self._features(part) for part in parts])
        x = self._with_kernels(x, self._kernels) if self._kernels else self._lstm(x)[0]
        for index, (number, name) in enumerate(_HEAD):
            x = leaky_relu_(x) if index else x
            x = linear(x, self._tensors[f"onnx::MatMul_{number}"].T, self._tensors[f"{name}.bias"])
        return x.log_softmax(-1)

    def _features(self, chunks: Tensor) -> Tensor:
        """(n, samples) to (n, frames, 60)."""

        def weights(name: str) -> tuple[Tensor, Tensor]:
            return self._tensors[f"sincnet.{name}.weight"], self._tensors[f"sincnet.{name}.bias"]

        x = instance_norm(chunks[:, None], None, None, *weights("wav_norm1d"))
        x = conv1d(x, self._tensors[_FILTERS], stride=_FILTER_STRIDE).abs_()
        for layer in range(3):
            x = conv1d(x, *weights(f"conv1d.{layer}")) if layer else x
            x = leaky_relu_(
                instance_norm(max_pool1d(x, 3), None, None, *weights(f"norm1d.{layer}"))
            )
        return x.transpose(1, 2)

    def _with_kernels(self, x: Tensor, kernels: Operations) -> Tensor:
        lengths = torch.full((len(x),), x.shape[1], dtype=torch.int32, device=x.device)

        def run(x: Tensor, name: str) -> Tensor:
            own = {
                part: getattr(self._lstm, f"{part}_{name}")
                for part in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
            }
            gates = linear(x, own["weight_ih"], own["bias_ih"] + own["bias_hh"])
            return kernels.lstm(gates, own["weight_hh"], lengths, x.new_zeros(len(x), 2, _HIDDEN))

        for layer in range(len(_LSTM_LAYERS)):
            x = torch.cat([run(x, f"l{layer}"), run(x.flip(1), f"l{layer}_reverse").flip(1)], -1)
        return x


def _as_torch_lstm(tensors: Mapping[str, Tensor], device: torch.device) -> torch.nn.LSTM:
    """ONNX stacks the two directions, and orders the gates i, o, f, c. torch has i, f, c, o."""
    state = {}
    for layer, first in enumerate(_LSTM_LAYERS):
        biases, inputs, hidden = (tensors[f"onnx::LSTM_{first + n}"] for n in range(3))
        parts = {"weight_ih": inputs, "weight_hh": hidden}
        parts["bias_ih"], parts["bias_hh"] = biases.chunk(2, dim=1)
        for name, both in parts.items():
            both = both.unflatten(1, (4, _HIDDEN))[:, [0, 2, 3, 1]].flatten(1, 2)
            state[f"{name}_l{layer}"], state[f"{name}_l{layer}_reverse"] = both
    shape = state["weight_ih_l0"].shape[1], _HIDDEN, len(_LSTM_LAYERS)
    # Made without memory, since initial weights would be drawn from the caller's random numbers.
    lstm = torch.nn.LSTM(
        *shape, batch_first=True, bidirectional=True, device="meta", dtype=torch.float32
    )
    lstm.requires_grad_(False).eval().to_empty(device=device).load_state_dict(state)
    return lstm
