"""Silero's voice-activity network, run over many chunks of many recordings in one pass.

Only its LSTM is sequential. A chunk is four spectrogram frames long, so each convolution is
written out as one dense matrix: no cuDNN plan is made for a new length.
"""

import importlib.util
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import linear, pad

from whisper_gpu.errors import ModelError
from whisper_gpu_kernels import Operations

CHUNK = 512  # samples that get one probability: 32 ms
CONTEXT = 64  # samples of the previous chunk that the network sees too
N_HIDDEN = 128

_PRODUCT_ROWS = 4096
_N_FFT = 256
_STFT_HOP = 128
_CONVOLUTION_STRIDES = {"conv1": 1, "conv2": 2, "conv3": 2, "conv4": 1}


class Silero:
    def __init__(self, ops: Operations, device: torch.device) -> None:
        weights = load_file(_weights_path())
        self._ops = ops
        self._frame_index = _frame_index().to(device)
        self._fourier_basis = weights["stft_conv.weight"][:, 0].to(device)

        self._layers: list[tuple[Tensor, Tensor]] = []
        n_frames = len(self._frame_index)
        for name, stride in _CONVOLUTION_STRIDES.items():
            matrix, n_frames = _as_matrix(weights[f"{name}.weight"], stride, n_frames)
            bias = weights[f"{name}.bias"].repeat(n_frames)
            self._layers.append((matrix.to(device), bias.to(device)))

        self._input_weight = weights["lstm_cell.weight_ih"].to(device)
        self._gate_bias = (weights["lstm_cell.bias_ih"] + weights["lstm_cell.bias_hh"]).to(device)
        self._hidden_weight = weights["lstm_cell.weight_hh"].to(device)
        self._output_weight = weights["final_conv.weight"][:, :, 0].to(device)
        self._output_bias = weights["final_conv.bias"].to(device)

    def features(self, chunks: Tensor) -> Tensor:
        """(chunks, CONTEXT + CHUNK) samples to (chunks, N_HIDDEN), each chunk on its own."""
        spectrum = _product(chunks[:, self._frame_index], self._fourier_basis)
        x = torch.hypot(*spectrum.chunk(2, dim=-1)).flatten(1)
        for matrix, bias in self._layers:
            x = _product(x, matrix, bias).relu_()
        return x

    def probabilities(self, features: Tensor, lengths: Tensor, state: Tensor) -> Tensor:
        """(sequences, steps, N_HIDDEN) to the (sequences, steps) probabilities of speech.

        `state`, (sequences, 2, N_HIDDEN), is advanced in place by each sequence's length.
        """
        gates = _product(features, self._input_weight, self._gate_bias)
        hidden = self._ops.lstm(gates, self._hidden_weight, lengths, state)
        return _product(hidden.relu(), self._output_weight, self._output_bias).sigmoid_()[..., 0]


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """cuBLAS sums in an order that depends on the number of rows, so it always gets as many.

    Otherwise a recording's speech could start a chunk later because of another in the same pass.
    """
    if not x.is_cuda:
        return linear(x, weight, bias)
    rows = x.flatten(0, -2)
    blocks = pad(rows, (0, 0, 0, -len(rows) % _PRODUCT_ROWS)).split(_PRODUCT_ROWS)
    y = torch.cat([linear(block, weight, bias) for block in blocks])
    return y[: len(rows)].unflatten(0, x.shape[:-1])


def _weights_path() -> Path:
    # Importing silero_vad would set torch to one thread for the whole process.
    spec = importlib.util.find_spec("silero_vad")
    if spec is None or spec.origin is None:
        raise ModelError("the voice-activity weights are missing: pip install 'silero-vad>=6.3'")
    return Path(spec.origin).parent / "data" / "silero_vad_16k.safetensors"


def _frame_index() -> Tensor:
    """(4, _N_FFT) positions in a chunk. The last frame runs past the end and is reflected."""
    last = CONTEXT + CHUNK - 1
    positions = torch.arange(last + 1 + CONTEXT).unfold(0, _N_FFT, _STFT_HOP)
    return last - (last - positions).abs()


def _as_matrix(kernel: Tensor, stride: int, n_frames: int) -> tuple[Tensor, int]:
    """A padded convolution over `n_frames` as a matrix on (frame, channel) vectors.

    Also returns the number of frames that come out.
    """
    n_out, n_in, n_taps = kernel.shape
    starts = range(0, n_frames, stride)
    padded = kernel.new_zeros(len(starts), n_out, n_frames + 2, n_in)
    for frame, start in enumerate(starts):
        padded[frame, :, start : start + n_taps] = kernel.transpose(1, 2)
    return padded[:, :, 1:-1].reshape(len(starts) * n_out, n_frames * n_in), len(starts)
