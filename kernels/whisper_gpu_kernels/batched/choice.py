"""The logit rules and the choice of tokens, for all rows at once.

Whatever a row's state decides is a mask here. Values for each query are columns of (queries, 1).
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ..batch import Batch, Queries, Vocabulary
from ..rows import Rows, rows_of, table_of
from .seating import SeatedBatch

NEVER = -torch.inf


class Choice(NamedTuple):
    """How each query's row goes on."""

    token: Tensor
    score: Tensor
    parent: Tensor | None  # the query whose hypothesis it continues; None for its own
    ending: Tensor  # the score of the row's old hypothesis if that has just ended, else -inf
    n_ended: Tensor  # hypotheses that have just ended, among the row and its rivals


def choose_tokens(logits: Tensor, batch: Batch, vocabulary: Vocabulary) -> None:
    assert isinstance(batch, SeatedBatch)
    table = table_of(batch.rows)
    before = table.index_select(0, batch.queries.row)
    rows, queries = rows_of(before), Queries(*(column[:, None] for column in batch.queries))
    position = rows.position[:, None].long()
    last_token = rows.tokens.gather(1, position)

    logits = logits[:, : vocabulary.size].masked_fill(batch.pooled.banned[: len(logits)], NEVER)
    _apply_rules(logits, rows, queries, position, last_token, vocabulary)
    logprobs, log_total = _prefer_timestamps(logits.log_softmax(dim=1), queries, vocabulary)
    if batch.seating.sampled:
        _draw_samples(logprobs, batch.places.sampled, queries, position)
    so_far = rows.scores.gather(1, position) - log_total
    if batch.shape.beams == 1:
        choice = _best_token(logprobs, so_far, vocabulary.eot)
    else:
        choice = _best_beams(logprobs, so_far, rows, queries, batch.shape.beams, vocabulary.eot)

    after = before.clone()
    _advance(rows_of(after), choice, queries, position, last_token, vocabulary)
    table.index_copy_(0, batch.queries.row, after.where(rows.live[:, None].bool(), before))


def _apply_rules(
    logits: Tensor,
    rows: Rows,
    queries: Queries,
    position: Tensor,
    last_token: Tensor,
    vocabulary: Vocabulary,
) -> None:
    _, blank, eot, begin = vocabulary
    is_first = position < queries.prompt_length
    no_blank = torch.logical_and(is_first, queries.suppress_blank)
    logits[:, blank : eot + 1 : eot - blank].masked_fill_(no_blank, NEVER)  # these two alone

    is_timed = queries.timestamps.bool()
    starts = is_timed & is_first
    after_timestamp = (is_timed ^ starts) & (last_token >= begin)
    # A timestamp opens a segment if it is the first token or follows another, and text must follow.
    # Any other closes a segment, and then the next one opens or the text ends.
    may_open = (position == queries.prompt_length) | (rows.previous_token[:, None] >= begin)
    opened = after_timestamp & may_open
    closed = after_timestamp ^ opened
    logits[:, :eot].masked_fill_(starts | closed, NEVER)
    logits[:, eot:begin].masked_fill_(starts, NEVER)

    # Inside a segment, which must take time, the last timestamp may not come again.
    times = torch.arange(begin, vocabulary.size, device=logits.device)
    too_early = is_timed & (times < rows.last_timestamp[:, None] + ~closed)
    too_late = starts & (times > queries.max_first_timestamp)
    logits[:, begin:].masked_fill_(too_early | too_late | opened, NEVER)


def _prefer_timestamps(
    logprobs: Tensor, queries: Queries, vocabulary: Vocabulary
) -> tuple[Tensor, Tensor]:
    """The last rule. Also returns the log of the probability that each row has left."""
    text, times = logprobs.tensor_split([vocabulary.timestamp_begin], dim=1)
    any_time = times.exp().sum(dim=1, keepdim=True).log()
    only_times = torch.logical_and(any_time > text.amax(dim=1, keepdim=True), queries.timestamps)
    text.masked_fill_(only_times, NEVER)
    return logprobs, any_time.masked_fill_(~only_times, 0.0)


def _draw_samples(logprobs: Tensor, sampled: Tensor, queries: Queries, position: Tensor) -> None:
    """Leave each sampled query only the token that `reference.choice.gumbel_noise` draws for it."""
    own = logprobs.index_select(0, sampled)
    tokens = torch.arange(own.shape[1], dtype=torch.int32, device=own.device)
    stream = _mix(_mix(queries.noise_key[sampled].int()) + position[sampled].int())
    uniform = _shifted(_mix(stream ^ _mix(tokens)), 9).float().add_(0.5).div_(2**23)
    temperature = queries.temperature[sampled].int().view(torch.float32)
    ranks = uniform.log_().neg_().log_().neg_().addcdiv_(own, temperature)
    drawn = ranks.argmax(dim=1, keepdim=True)
    logprobs.index_copy_(0, sampled, own.masked_fill_(tokens != drawn, NEVER))


def _mix(bits: Tensor) -> Tensor:
    """MurmurHash3's finaliser, on the bits of int32."""
    bits = _shifted(bits, 16).bitwise_xor_(bits).mul_(0x85EBCA6B - 2**32)
    bits = _shifted(bits, 13).bitwise_xor_(bits).mul_(0xC2B2AE35 - 2**32)
    return _shifted(bits, 16).bitwise_xor_(bits)


def _shifted(bits: Tensor, places: int) -> Tensor:
    """To the right, as if they had no sign."""
    return (bits >> places).bitwise_and_(2 ** (32 - places) - 1)


def _best_token(logprobs: Tensor, so_far: Tensor, eot: int) -> Choice:
    best, token = logprobs.max(dim=1, keepdim=True)
    score, goes_on = so_far + best, token != eot
    return Choice(token, score, None, score.masked_fill(goes_on, NEVER), ~goes_on)


def _best_beams(
    logprobs: Tensor, so_far: Tensor, rows: Rows, queries: Queries, beams: int, eot: int
) -> Choice:
    """Each query ranks its rivals' candidates, and takes the one that its own place earns.

    A row that competes with no other is a beam search of one.
    """
    depth = beams + 1  # one of a row's candidates may be end-of-text
    best, tokens = logprobs.topk(depth, dim=1)
    query = torch.arange(len(logprobs), device=logprobs.device)[:, None]
    lanes = torch.arange(beams, device=logprobs.device)
    place = queries.beam % queries.beams
    is_rival = lanes < queries.beams
    rivals = (query - place + lanes).where(is_rival, query)

    # (queries, beams * depth), best first
    candidates = (so_far + best)[rivals].masked_fill_(~is_rival[..., None], NEVER).flatten(1)
    scores, order = candidates.sort(dim=1, descending=True, stable=True)
    tokens, parents = tokens[rivals].flatten(1).gather(1, order), rivals.gather(1, order // depth)

    ends = tokens == eot
    survivors = (~ends).cumsum(dim=1)
    own = (survivors <= place).sum(dim=1, keepdim=True)
    ends &= survivors < queries.beams  # a worse one than the last survivor is never reached
    ends &= rows.finished[:, None] + ends.cumsum(dim=1) <= queries.max_finished
    ending = scores.masked_fill(~ends | (parents != query), NEVER).amax(dim=1, keepdim=True)
    token, score, parent = (each.gather(1, own) for each in (tokens, scores, parents))
    return Choice(token, score, parent, ending, ends.sum(dim=1, keepdim=True))


def _advance(
    rows: Rows,
    choice: Choice,
    queries: Queries,
    position: Tensor,
    last_token: Tensor,
    vocabulary: Vocabulary,
) -> None:
    token, beam, last_timestamp = choice.token.int(), queries.beam.int(), rows.last_timestamp
    if choice.parent is not None:
        parent = choice.parent[:, 0]
        beam, last_token, last_timestamp = beam[parent], last_token[parent], last_timestamp[parent]
        rows.ancestry.copy_(rows.ancestry[parent])
    following = position + 1
    rows.tokens.scatter_(1, following, token)
    rows.scores.scatter_(1, following, choice.score)
    rows.parents.scatter_(1, following, beam)
    rows.ancestry.scatter_(1, position, beam)
    rows.endings.scatter_(1, position, choice.ending)
    rows.previous_token.copy_(last_token[:, 0])
    is_timestamp = token[:, 0] >= vocabulary.timestamp_begin
    torch.where(is_timestamp, token[:, 0], last_timestamp, out=rows.last_timestamp)
    rows.position.add_(1)
    finished = rows.finished[:, None].add_(choice.n_ended)
    is_live = (finished < queries.max_finished) & (following < queries.last_position)
    rows.live.copy_(is_live[:, 0])
