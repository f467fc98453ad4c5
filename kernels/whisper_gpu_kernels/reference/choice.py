"""The logit rules and the choice of tokens, for greedy search, sampling and beams alike."""

import math

import numpy as np
import torch
from torch import Tensor

from ..batch import Batch, Member, Rules, Vocabulary
from ..rows import RowFields, Rows


def choose_tokens(logits: Tensor, batch: Batch, vocabulary: Vocabulary) -> None:
    for member, span in zip(batch.members, batch.spans, strict=True):
        assert member.rules is not None
        own = logits[span, : vocabulary.size]
        for first in range(0, len(member.rows), member.rules.beams):
            if batch.rows.live[member.rows[first]]:
                rivals = range(first, first + member.rules.beams)
                _advance(own, rivals, member, member.rules, batch.rows, vocabulary)


def apply_rules(
    logits: Tensor, rows: Rows, row: int, sampled: int, rules: Rules, vocabulary: Vocabulary
) -> Tensor:
    """Log-probabilities for a row that has `sampled` tokens, renormalised over what is allowed."""
    logits = logits.masked_fill(rules.banned, -math.inf)
    if rules.suppress_blank and sampled == 0:
        logits[[vocabulary.blank, vocabulary.eot]] = -math.inf
    if not rules.timestamps:
        return logits.log_softmax(dim=0)

    begin = vocabulary.timestamp_begin
    last_timestamp = int(rows.last_timestamp[row])
    if sampled == 0:
        logits[:begin] = logits[rules.max_first_timestamp + 1 :] = -math.inf
    elif rows.tokens[row, rows.position[row]] < begin:  # inside a segment, which must take time
        logits[begin : last_timestamp + 1] = -math.inf
    elif sampled == 1 or rows.previous_token[row] >= begin:  # a segment has just opened
        logits[begin:] = -math.inf
    else:  # one has just closed: open the next, or end
        logits[: vocabulary.eot] = logits[begin:last_timestamp] = -math.inf
    if logits[begin:].logsumexp(dim=0) > logits[:begin].max():
        logits[:begin] = -math.inf
    return logits.log_softmax(dim=0)


def gumbel_noise(key: int, position: int, size: int) -> Tensor:
    """Added to logits, this makes their argmax a sample of their softmax."""
    stream = _mix(_mix(np.array([key], dtype=np.uint32)) + np.uint32(position))
    bits = _mix(stream ^ _mix(np.arange(size, dtype=np.uint32)))
    uniform = (torch.from_numpy((bits >> 9).astype(np.float32)) + 0.5) / 2**23
    return -(-uniform.log()).log()


def _mix(bits: np.ndarray) -> np.ndarray:
    """MurmurHash3's finaliser, on uint32."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def _advance(
    logits: Tensor, rivals: range, member: Member, rules: Rules, rows: Rows, vocabulary: Vocabulary
) -> None:
    """Replace the hypotheses of the beams in `rivals` with their best continuations."""
    own = [member.rows[beam] for beam in rivals]
    position, finished = int(rows.position[own[0]]), int(rows.finished[own[0]])
    sampled = position + 1 - member.prompt_length

    candidates: list[tuple[float, float, int, int]] = []  # (rank, score, index in `own`, token)
    for index, (beam, row) in enumerate(zip(rivals, own, strict=True)):
        logprobs = apply_rules(logits[beam], rows, row, sampled, rules, vocabulary)
        ranks = scores = rows.scores[row, position] + logprobs
        if rules.temperature > 0:
            noise = gumbel_noise(rules.noise_key(beam), position, vocabulary.size)
            ranks = logprobs / rules.temperature + noise.to(logprobs.device)
        best, tokens = ranks.topk(len(own) + 1)  # one of them may be end-of-text
        indices = [index] * len(tokens)
        candidates += zip(
            best.tolist(), scores[tokens].tolist(), indices, tokens.tolist(), strict=True
        )

    survivors = []
    for _, score, index, token in sorted(candidates, key=lambda candidate: -candidate[0]):
        if token != vocabulary.eot:
            survivors.append((score, index, token))
            if len(survivors) == len(own):
                break
        elif finished < rules.max_finished:
            rows.endings[own[index], position] = score
            finished += 1

    before = RowFields(*(field[own] for field in rows))
    for row, (score, index, token) in zip(own, survivors, strict=True):
        rows.tokens[row, position + 1] = token
        rows.scores[row, position + 1] = score
        rows.ancestry[row, :position] = before.ancestry[index, :position]
        rows.parents[row, position + 1] = rows.ancestry[row, position] = rivals[index]
        rows.previous_token[row] = before.tokens[index, position]
        is_timestamp = token >= vocabulary.timestamp_begin
        rows.last_timestamp[row] = token if is_timestamp else before.last_timestamp[index]
        rows.position[row] = position + 1
        rows.finished[row] = finished
        rows.live[row] = finished < rules.max_finished and position + 1 < rules.last_position
