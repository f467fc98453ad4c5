"""When each token was spoken, read from the heads whose attention follows the speech."""

from collections.abc import Sequence

import torch
from torch import Tensor

from whisper_gpu_kernels.batch import AlignedText, Batch
from whisper_gpu_kernels.caches import HEAD_SIZE

from .decoder import Decoder

LOGIT_ROWS = 256  # at a time: a row of logits takes 207 KB


class Aligner:
    def __init__(self, decoder: Decoder, heads: Sequence[tuple[int, int]], eot: int) -> None:
        self._decoder = decoder
        self._heads = sorted(heads)
        self._index = torch.tensor(self._heads, device=decoder.embedding.device).T.contiguous()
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
        caches = [member.cross_cache for member in batch.members]
        texts = list(map(AlignedText, caches, batch.spans, skipped, frames))
        starts = self._decoder.ops.warp_time(torch.stack(watched), self._index, texts)
        if following is None:
            return starts, x.new_empty(0, dtype=torch.float32)
        wanted = following.clamp(max=self._eot - 1)[:, None]
        blocks = zip(x.split(LOGIT_ROWS), wanted.split(LOGIT_ROWS), strict=True)
        return starts, torch.cat([self._probabilities(*block) for block in blocks])[:, 0]

    def _probabilities(self, x: Tensor, tokens: Tensor) -> Tensor:
        return self._decoder.logits(x)[:, : self._eot].softmax(dim=-1).gather(1, tokens)
