"""The operations that Whisper is written in. `fused`, `batched` and `reference` each have all."""

from collections.abc import Callable, Sequence
from typing import Protocol

from torch import Tensor

from .batch import AlignedText, Batch, Vocabulary
from .weights import Quantized, Weight

NORM_EPSILON = 1e-5
POWER_FLOOR = 1e-10  # of `log_mel`
MEDIAN_WIDTH = 7  # frames in the filter of `warp_time`


class Operations(Protocol):
    def prepare(self, workload: str, rehearse: Callable[[], None]) -> None:
        """Compile, without running them, the kernels that `rehearse` launches.

        Returns at once if the kernel cache on disk has seen a workload of this name.
        """

    def log_mel(self, samples: Tensor, filters: Tensor, hop: int) -> Tensor:
        """log10 of the power in Hann-windowed frames, through (mels, FFT bins) `filters`.

        Returns float32 (mels, frames). As in Whisper, the last frame that fits is left out.
        """

    def layer_norm(
        self,
        x: Tensor,
        weight: Tensor | None = None,
        bias: Tensor | None = None,
        *,
        residual: Tensor | None = None,
    ) -> Tensor:
        """Normalise the rows of `x`, or add `x` into `residual` and normalise the rows of that."""

    def linear(
        self,
        x: Tensor,
        weight: Weight,
        bias: Tensor,
        *,
        normalize: bool = False,
        gelu: bool = False,
        residual: Tensor | None = None,
        feeds: Weight | None = None,
    ) -> Tensor:
        """(rows, inputs) by (outputs, inputs). With `residual`, adds into it and returns it.

        `normalize` puts a layer norm first, and needs the weight and bias from `fold_norm`.
        `feeds` is the next layer's weight: if its input is bounded, the result is rounded for it.
        A wide input is only scaled after a norm. Here and in `logits`, the numbers of inputs and of
        outputs are multiples of 8, or of 16 in 8 bits.
        """

    def pack(self, weight: Quantized) -> Quantized:
        """Lay an 8-bit weight out for `linear` and `logits`."""

    def logits(self, x: Tensor, embedding: Weight) -> Tensor:
        """(rows, state) by (vocabulary, state), in float32."""

    def conv_gelu(
        self, x: Tensor, weight: Tensor, bias: Tensor, stride: int, positions: Tensor | None = None
    ) -> Tensor:
        """Convolve (windows, time, inputs) with (outputs, 3, inputs), keeping the padded length.

        Then GELU, then add `positions`, which is (time / stride, outputs).
        """

    def encoder_attention(self, qkv: Tensor) -> Tensor:
        """(windows, frames, 3 * state) to (windows, frames, state)."""

    def fill_cross_caches(
        self, audio: Tensor, weight: Tensor, bias: Tensor, caches: Sequence[Tensor], at: Tensor
    ) -> None:
        """Project (windows, frames, state) by (layers * 2 * state, state) into each window's cache.

        `at` holds each one's `Caches.address`, as int64 on the device.
        """

    def embed(self, batch: Batch, tokens: Tensor, positions: Tensor) -> Tensor:
        """Begin a decoder pass: (queries, state), from the two embedding tables."""

    def self_attention(self, qkv: Tensor, batch: Batch, layer: int) -> Tensor:
        """Cache each query's key and value, and attend to its text so far: (queries, state)."""

    def cross_attention(self, q: Tensor, batch: Batch, layer: int) -> Tensor:
        """Attend to each query's window: (queries, state)."""

    def choose_tokens(self, logits: Tensor, batch: Batch, vocabulary: Vocabulary) -> None:
        """End a step: apply the logit rules, and advance every live row by one token."""

    def warp_time(self, q: Tensor, heads: Tensor, texts: Sequence[AlignedText]) -> Tensor:
        """The frame where each token starts, on the monotonic path that gathers the most attention.

        `q` is (heads, queries, 64), and `heads` is their int64 (2, heads) layers and numbers. Each
        head's attention is standardised over a text's queries and median-filtered along the frames,
        and the heads are averaged. Returns int32, with the texts' timed tokens end to end.
        """

    def lstm(self, gates: Tensor, weight: Tensor, lengths: Tensor, state: Tensor) -> Tensor:
        """The recurrence of an LSTM, in float32: (sequences, steps, hidden), zero past `lengths`.

        `gates` is (sequences, steps, 4 * hidden): the projected input and the biases, in torch's
        order. `state` is (sequences, 2, hidden), output then cell, and is updated in place.
        """
