"""When each token was spoken, read from the heads whose attention follows the speech."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from whisper_gpu_kernels.batch import Batch
from whisper_gpu_kernels.caches import HEAD_SIZE, read_audio

from .decoder import Decoder

LOGIT_ROWS = 256  # at a time: a row of logits takes 207 KB


class Aligner:
    def __init__(self, decoder: Decoder, heads: Sequence[tuple[int, int]], eot: int) -> None:
        self._decoder = decoder
        self._heads = sorted(heads)
        self._index = torch.tensor(self._heads, device=decoder.embedding.device).T
        self._eot = eot

    def __call__(
        self, batch: Batch, following: Tensor | None, skipped: Sequence[int], frames: Sequence[int]
    ) -> tuple[Tensor, Tensor]:
        """Prefill members whose prompts are: `skipped` tokens, `notimestamps`, text, end-of-text.

        Returns the frame where each member's text tokens and end-of-text start, end to end, and
        for each query the probability of its `following` token among the text tokens; without
        those tokens, no probabilities.
        """
        watched: list[Tensor] = []

        def watch(layer: int, q: Tensor) -> None:
            by_head = q.unflatten(1, (-1, HEAD_SIZE))
            watched.extend(by_head[:, head] for own, head in self._heads if own == layer)

        x = self._decoder(batch, watch)
        q = torch.stack(watched).float() / math.sqrt(HEAD_SIZE)  # (heads, queries, 64)
        starts = self._decoder.ops.warp_time(self._weights(q, batch, skipped, frames))
        if following is None:
            return starts, q.new_empty(0)
        blocks = zip(x.split(LOGIT_ROWS), following.split(LOGIT_ROWS), strict=True)
        return starts, torch.cat([self._probabilities(*block) for block in blocks])

    def _weights(
        self, q: Tensor, batch: Batch, skipped: Sequence[int], frames: Sequence[int]
    ) -> Iterator[Tensor]:
        layers, heads = self._index
        for member, span, skip, count in zip(
            batch.members, batch.spans, skipped, frames, strict=True
        ):
            keys = read_audio(member.cross_cache, (layers, 0, heads, slice(count))).float()
            weights = (q[:, span] @ keys.mT).softmax(dim=-1)
            spread, mean = torch.std_mean(weights, dim=1, keepdim=True, correction=0)
            # A frame that no token attends to at all has no spread.
            yield ((weights[:, skip:-1] - mean) / spread).nan_to_num_(0.0, 0.0, 0.0)

    def _probabilities(self, x: Tensor, tokens: Tensor) -> Tensor:
        text = self._decoder.logits(x)[:, : self._eot].softmax(dim=-1)
        return text.gather(1, tokens.clamp(max=self._eot - 1)[:, None])[:, 0]
