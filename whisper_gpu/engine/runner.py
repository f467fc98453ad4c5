"""The passes over the model. Everything here queues work on the device; nothing waits for it."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor

from whisper_gpu_kernels import Operations, batched, reference
from whisper_gpu_kernels.batch import Batch, BatchShape, Member, Vocabulary
from whisper_gpu_kernels.batched.pools import Pools
from whisper_gpu_kernels.caches import Caches, empty_cache
from whisper_gpu_kernels.rows import row_table, rows_of

from ..audio.mel import padded_length, window_mels
from ..model.alignment import Aligner
from ..model.checkpoints import Checkpoint
from ..model.decoder import Decoder
from ..model.encoder import Encoder
from ..model.precision import Precision
from ..model.weights import Weights
from ..search.favouring import Fanout, TermFavourer
from ..search.request import Search
from ..search.start import starting_rows
from ..search.terms import TermTree
from .graphs import Graphs
from .transfers import Transfers

GRAPHED_PREFILL_SIZE = 128  # tokens; longer prompts come in too many shapes to repay a capture


class Runner:
    def __init__(
        self,
        checkpoint: Checkpoint,
        precision: Precision,
        ops: Operations,
        max_rows: int,
        transfers: Transfers,
        max_windows: int = 1,
        graphed_windows: int = 1,
    ) -> None:
        self.config, self.tokenizer = config, tokenizer = checkpoint.config, checkpoint.tokenizer
        self.layout = layout = precision.layout(config, transfers.device)
        self.ops = ops
        weights = Weights(checkpoint.read, layout.device, layout.dtype)
        self.encoder = Encoder.load(weights.under("encoder"), config, precision, ops)
        self.decoder = Decoder.load(weights.under("decoder"), config, precision, ops)
        self.vocabulary = Vocabulary(
            config.n_vocab, tokenizer.blank, tokenizer.eot, tokenizer.timestamp_begin
        )
        self.table = row_table(1 + max_rows, layout.device)
        self.rows = rows_of(self.table)
        self._aligner = Aligner(self.decoder, config.alignment_heads, tokenizer.eot)
        self._upload = transfers.upload
        # The reference reads the rows from the device as it goes, so the host cannot run ahead.
        self.runs_ahead = ops is not reference
        self._graphs = Graphs() if self.runs_ahead and layout.device.type == "cuda" else None
        self._graphed_sizes = [1 << bit for bit in reversed(range(graphed_windows.bit_length()))]
        forget_graphs = self._graphs.forget if self._graphs else lambda: None
        self.caches = Caches(layout)
        if ops is batched:
            self.caches = Pools(
                layout,
                max_windows=max_windows,
                max_rows=max_rows,
                positions=config.n_text_ctx,
                vocabulary=config.n_vocab,
                on_move=forget_graphs,
            )
        self._fed = np.zeros(len(self.table), np.int64)  # the most positions that a row can have
        self._terms: list[TermTree | None] = [None] * len(self.table)  # by a search's first row
        self._favourer = TermFavourer(len(self.table), self._upload, forget_graphs)
        self._fanout: Fanout | None = None
        # What graphs read must stay at one address.
        self._encoder_inputs: dict[int, tuple[Tensor, Tensor]] = {}
        self._tables: dict[tuple[bool, BatchShape], Tensor] = {}
        self._prefilled = torch.empty(
            GRAPHED_PREFILL_SIZE, config.n_state, dtype=layout.dtype, device=layout.device
        )
        self._stepping: Batch | None = None

    def log_mels(self, windows: Sequence[np.ndarray]) -> Sequence[Tensor]:
        """The (n_mels, 3000) log-mel of each window's samples."""
        length = padded_length(max(map(len, windows)))
        samples = torch.zeros(len(windows), length, dtype=torch.float32, device=self.layout.device)
        for index, own in enumerate(windows):
            self._upload(own, into=samples[index, : len(own)])
        return window_mels(self.ops, samples, self.config.n_mels).unbind()

    def encode(self, mels: Sequence[Tensor]) -> list[Tensor]:
        """The cross cache of each (n_mels, 3000) window.

        Python launches a large pass faster than the GPU runs it. A small one is replayed from
        graphs instead, as a sum of powers of two, so that few graphs serve every count.
        """
        graphs = self._graphs if len(mels) <= sum(self._graphed_sizes) else None
        sizes = [size for size in self._graphed_sizes if len(mels) & size]
        caches = self.caches.cross_caches(len(mels))
        try:
            for first, stop in pairwise(accumulate(sizes if graphs else [len(mels)], initial=0)):
                self._encode(mels[first:stop], caches[first:stop], graphs)
        except BaseException:
            for cache in caches:
                self.caches.free(cache)
            raise
        return caches

    def start(self, members: Sequence[Member], searches: Sequence[Search]) -> Tensor:
        """Prefill the prompts. Returns the unfiltered logits at each one's `sot`."""
        is_short = sum(member.prompt_length for member in members) <= GRAPHED_PREFILL_SIZE
        graphs = self._graphs if is_short else None
        batch = self.prefill_batch(members, searches, graphed=graphs is not None)
        if graphs:
            graphs.run((batch.prefill, batch.shape), partial(self._prefill, batch))
        x = self._prefilled if graphs else self.decoder(batch)
        sot = self.tokenizer.sot
        at = [
            span.start + each.prompt.index(sot)
            for span, each in zip(batch.spans, searches, strict=True)
        ]
        return self.decoder.logits(x[self._upload(np.array(at))])

    def align(
        self,
        members: Sequence[Member],
        searches: Sequence[Search],
        skipped: Sequence[int],
        frames: Sequence[int],
        *,
        scored: bool,
    ) -> tuple[Tensor, Tensor]:
        following = np.roll(np.concatenate([each.prompt for each in searches], dtype=np.int64), -1)
        batch = self.prefill_batch(members, searches)
        return self._aligner(batch, self._upload(following) if scored else None, skipped, frames)

    def step(self, members: Sequence[Member], count: int) -> None:
        """Advance every live row of `members` by `count` tokens."""
        leaders = [member.rows[0] for member in members]
        self._fed[leaders] += count
        reach = min(int(self._fed[leaders].max()), self.config.n_text_ctx)
        batch = self._stepping
        if batch is None or batch.members != members or batch.reach < reach:
            batch = self._stepping = self.step_batch(members, reach)
            self._fanout = self._favourer.bind(batch, [self._terms[row] for row in leaders])
        for _ in range(count):
            if self._graphs:
                self._graphs.run((batch.shape, self._fanout), partial(self._step, batch))
            else:
                self._step(batch)

    def forget_batch(self) -> None:
        """Let go of the caches that the last step used."""
        self._stepping = None

    def release_memory(self, ceiling: int | None = None) -> None:
        """Let go of all but the weights. No cache may be used afterwards."""
        self.forget_batch()
        self.caches.release(ceiling)
        if self._graphs:
            self._graphs.forget()
        empty_cache(self.layout.device)  # for CUDA's own needs, which torch cannot serve

    def prefill_batch(
        self, members: Sequence[Member], searches: Sequence[Search], *, graphed: bool = False
    ) -> Batch:
        own = self._upload(np.concatenate([member.rows for member in members], dtype=np.int64))
        self.table.index_copy_(0, own, self._upload(starting_rows(searches)))
        for member, search in zip(members, searches, strict=True):
            self._terms[member.rows[0]] = search.terms
            self._fed[member.rows[0]] = member.prompt_length - 1  # a step feeds the last again
        return self._bind(self.caches.batch(members, self.rows, prefill=True, reach=0), graphed)

    def step_batch(self, members: Sequence[Member], reach: int) -> Batch:
        """For steps after which no row will have fed more than `reach` positions."""
        batch = self.caches.batch(members, self.rows, prefill=False, reach=reach)
        return self._bind(batch, graphed=self._graphs is not None)

    def _bind(self, batch: Batch, graphed: bool) -> Batch:
        shape = batch.shape
        if graphed:
            shape = batch.padded_shape()
            key = batch.prefill, shape
            table = self._tables[key] = self._upload(batch.table(shape), self._tables.get(key))
        else:
            table = self._upload(batch.table(shape))
        batch.bind(shape, table)
        return batch

    def _encode(self, mels: Sequence[Tensor], caches: list[Tensor], graphs: Graphs | None) -> None:
        count = len(mels)
        mel, addresses = self._encoder_inputs.get(count) or (
            mels[0].new_empty(count, *mels[0].mT.shape, dtype=self.layout.dtype),
            mels[0].new_empty(count, dtype=torch.int64),
        )
        mel.copy_(torch.stack(list(mels)).mT)
        self._upload(np.array([self.caches.address(cache) for cache in caches]), into=addresses)

        def work() -> None:
            self.decoder.remember(self.encoder(mel), caches, addresses)

        if graphs:
            self._encoder_inputs[count] = mel, addresses
            graphs.run(count, work)
        else:
            work()

    def _prefill(self, batch: Batch) -> None:
        self._prefilled[: batch.shape.queries] = self.decoder(batch)

    def _step(self, batch: Batch) -> None:
        logits = self.decoder.logits(self.decoder(batch))
        if self._fanout:
            self._favourer(logits, batch, self._fanout)
        self.ops.choose_tokens(logits, batch, self.vocabulary)
