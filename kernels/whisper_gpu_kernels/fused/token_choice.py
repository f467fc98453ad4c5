"""Choosing each row's next token from a scan of its logits, and keeping the books of beam search.

A program serves rows that compete with each other. Greedy search and a sample are a beam of one.
"""

import triton
import triton.language as tl
from torch import Tensor

from ..batch import Batch, Vocabulary
from .common import NEVER, ROW_WORDS, await_inputs
from .launcher import Launcher
from .logit_scan import scan_logits

ANCESTRY_BLOCK = tl.constexpr(128)


@triton.jit
def normalizers(scan, at, present, is_timestamps, rule_applies):
    """The last logit rule. Returns the chunks that stay allowed, and each row's log-sum-exp."""
    peak = tl.load(scan.peak + at, present, NEVER)
    log_mass = peak + tl.log(tl.load(scan.mass + at, present, 0.0))
    best_other = tl.max(tl.where(is_timestamps, NEVER, peak), 1, keep_dims=True)
    all_timestamps = tl.max(tl.where(is_timestamps, log_mass, NEVER), 1, keep_dims=True)
    only_timestamps = tl.where(rule_applies, all_timestamps, NEVER) > best_other
    allowed = present & (is_timestamps | ~only_timestamps)
    top = tl.maximum(best_other, all_timestamps)
    total = tl.sum(tl.where(allowed, tl.exp(log_mass - top), 0.0), 1)
    return allowed, tl.reshape(top, total.shape) + tl.log(total)


@triton.jit
def inherit_ancestry(ancestry, own, parent, present, position):
    for start in range(0, position, ANCESTRY_BLOCK):
        positions = start + tl.arange(0, ANCESTRY_BLOCK)[None, :]
        wanted = present[:, None] & (positions < position)
        owners = tl.load(ancestry + parent[:, None] + positions, wanted)
        tl.debug_barrier()  # a row may be read as a parent and written as a child
        tl.store(ancestry + own[:, None] + positions, owners, wanted)


@triton.jit
def choose_tokens_kernel(
    logits,
    queries,
    rows,
    scan,
    stride,
    VOCABULARY: tl.constexpr,
    N_CHUNKS: tl.constexpr,
    CHUNKS: tl.constexpr,
    BEAMS: tl.constexpr,
    DEPTH: tl.constexpr,
    OVERLAP: tl.constexpr,
):
    query = tl.program_id(0)
    leader = tl.load(queries.row + query) * ROW_WORDS
    beams = tl.load(queries.beams + query).to(tl.int32)
    first_beam = tl.load(queries.beam + query).to(tl.int32)
    if ((beams > 1) & (first_beam > 0)) | (tl.load(rows.live + leader) == 0):
        await_inputs(OVERLAP)
        return
    lanes, chunks = tl.arange(0, BEAMS), tl.arange(0, CHUNKS)[None, :]
    present = lanes < beams
    own = tl.load(queries.row + query + lanes, present, 0) * ROW_WORDS
    position, finished = tl.load(rows.position + leader), tl.load(rows.finished + leader)
    max_finished = tl.load(queries.max_finished + query)
    before = tl.load(rows.scores + own + position, present, NEVER)
    rule_applies = tl.load(queries.timestamps + query) != 0

    await_inputs(OVERLAP)
    at = (query + lanes[:, None]) * N_CHUNKS + chunks
    allowed, log_total = normalizers(
        scan, at, present[:, None] & (chunks < N_CHUNKS), chunks == N_CHUNKS - 1, rule_applies
    )
    # Merge the chunks' sorted lists, by always taking the best of their heads.
    taken = tl.zeros((BEAMS, CHUNKS), tl.int32)
    lists = lanes[:, None] * CHUNKS + chunks
    parent, token = tl.zeros((BEAMS,), tl.int32), tl.zeros((BEAMS,), tl.int32)
    ranks = tl.zeros((BEAMS,), tl.float32)
    filled, attempts = 0, tl.where(beams > 1, 2 * beams, 1)
    while (filled < beams) & (attempts > 0):
        heads = tl.load(scan.rank + at * DEPTH + taken, allowed & (taken <= beams), NEVER)
        tokens = tl.load(scan.token + at * DEPTH + taken, allowed & (taken <= beams), 0)
        if beams > 1:
            heads = tl.where(allowed, before[:, None] + (heads - log_total[:, None]), NEVER)
        # An argmax over a whole tile is free to reorder it, and so gives no usable index.
        rank = tl.max(heads)
        best = tl.min(tl.where(heads == rank, lists, BEAMS * CHUNKS))
        source = tl.minimum(best // CHUNKS, beams - 1)  # NaN must not lead out of bounds
        candidate = tl.sum(tl.where(lists == best, tokens, 0))
        taken += (lists == best).to(tl.int32)
        attempts -= 1
        if candidate != VOCABULARY.eot:
            parent = tl.where(lanes == filled, source, parent)
            token = tl.where(lanes == filled, candidate, token)
            ranks = tl.where(lanes == filled, rank, ranks)
            filled += 1
        elif finished < max_finished:
            ending = before + (tl.load(logits + (query + source) * stride + candidate) - log_total)
            tl.store(rows.endings + own + position, ending, present & (lanes == source))
            finished += 1

    logit = tl.load(logits + (query + parent) * stride + token, present)
    score = tl.gather(before, parent, 0) + (logit - tl.gather(log_total, parent, 0))
    score = tl.where(ranks == NEVER, NEVER, score)  # fewer tokens were allowed than there are beams
    source_row = tl.load(queries.row + query + parent, present, 0) * ROW_WORDS
    previous_token = tl.load(rows.tokens + source_row + position)
    last_timestamp = tl.load(rows.last_timestamp + source_row)
    if beams > 1:
        inherit_ancestry(rows.ancestry, own, source_row, present, position)
    tl.debug_barrier()

    is_timestamp = token >= VOCABULARY.timestamp_begin
    live = (finished < max_finished) & (position + 1 < tl.load(queries.last_position + query))
    tl.store(rows.tokens + own + position + 1, token, present)
    tl.store(rows.scores + own + position + 1, score, present)
    tl.store(rows.parents + own + position + 1, first_beam + parent, present)
    tl.store(rows.ancestry + own + position, first_beam + parent, present)
    tl.store(rows.previous_token + own, previous_token, present)
    tl.store(rows.last_timestamp + own, tl.where(is_timestamp, token, last_timestamp), present)
    tl.store(rows.position + own, position + 1, present)
    tl.store(rows.finished + own, finished, present)
    tl.store(rows.live + own, live.to(tl.int32), present)


def choose_tokens(gpu: Launcher, logits: Tensor, batch: Batch, vocabulary: Vocabulary) -> None:
    is_greedy = batch.shape.beams == 1 and not gpu.target.repeatable
    beams = 1 if is_greedy else max(8, triton.next_power_of_2(batch.shape.beams))
    scan = scan_logits(gpu, logits, batch, vocabulary, depth=beams + 1)
    _, n_chunks, depth = scan.rank.shape
    gpu.launch(
        choose_tokens_kernel,
        (len(logits),),
        *(logits, batch.queries, batch.rows, scan, logits.stride(0)),
        VOCABULARY=vocabulary,
        N_CHUNKS=n_chunks,
        CHUNKS=triton.next_power_of_2(n_chunks),
        BEAMS=beams,
        DEPTH=depth,
        num_warps=1 if beams <= 8 else 4,
    )
