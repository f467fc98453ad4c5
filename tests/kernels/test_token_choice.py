from dataclasses import replace

import pytest
import torch

from whisper_gpu_kernels import batched, reference
from whisper_gpu_kernels.batch import Batch, Member, Rules, Vocabulary
from whisper_gpu_kernels.batched.seating import Pooled, SeatedBatch
from whisper_gpu_kernels.reference.choice import gumbel_noise
from whisper_gpu_kernels.rows import row_table, rows_of

VOCABULARY = Vocabulary(size=3612, blank=220, eot=2100, timestamp_begin=2111)
PROMPT = 3


@pytest.fixture(params=["kernels", "torch"])
def ops(request, fused):
    return fused if request.param == "kernels" else batched


def start(ops, device, width, **changes):
    table = row_table(1 + width, device)
    rows = rows_of(table)
    rules = Rules(
        banned=(torch.arange(VOCABULARY.size) % 11 == 3).to(device),
        suppress_blank=True,
        timestamps=True,
        max_first_timestamp=VOCABULARY.timestamp_begin + 50,
        temperature=0.0,
        seed=7,
        beams=1,
        max_finished=1,
        last_position=PROMPT + 8,
    )
    rules = replace(rules, **changes)
    rows.live[1:], rows.position[1:], rows.endings[1:] = 1, PROMPT - 1, -torch.inf
    rows.scores[2 : 1 + rules.beams, PROMPT - 1] = -torch.inf
    cache = torch.empty(1, 1, device=device)
    members = [Member(tuple(range(1, 1 + width)), PROMPT, cache, None, rules)]
    batch = Batch(members, rows, prefill=False)
    if ops is batched:
        pooled = Pooled(cache, cache, rules.banned.new_zeros(width + 1, VOCABULARY.size), 448)
        batch = SeatedBatch(members, rows, pooled, prefill=False, reach=0)
    shape = batch.shape._replace(queries=width + 1)
    batch.bind(shape, batch.table(shape).to(device))
    return batch


def draw_logits(width, step, device):
    """Text, timestamps and end-of-text all get their turn to win."""
    logits = 3 * torch.randn(width + 1, VOCABULARY.size)
    logits[:, VOCABULARY.timestamp_begin :] += 4 * torch.randn(width + 1, 1) - 2
    logits[:, VOCABULARY.eot] = 4 + step + 2 * torch.randn(width + 1)
    logits[:, VOCABULARY.blank] += 20 * (step == 0)
    return logits.to(device)


@pytest.mark.parametrize(
    ("width", "rules"),
    [
        (1, {}),
        (1, {"timestamps": False}),
        (1, {"timestamps": False, "suppress_blank": False}),
        (3, {"temperature": 0.8}),
        (3, {"beams": 3, "max_finished": 3}),
        (5, {"beams": 5, "max_finished": 10}),
        (9, {"beams": 9, "max_finished": 2, "timestamps": False}),
    ],
)
def test_rows_advance_as_in_the_reference(ops, device, width, rules):
    torch.manual_seed(width)
    batch, oracle = start(ops, device, width, **rules), start(reference, device, width, **rules)
    step = 0
    while oracle.rows.live.any():
        logits = draw_logits(width, step, device)
        ops.choose_tokens(logits, batch, VOCABULARY)
        reference.choose_tokens(logits, oracle, VOCABULARY)
        step += 1
        # After a lone row's end-of-text, what stands in its next position means nothing.
        meaningful = oracle.rows.finished == 0 if "beams" not in rules else slice(None)
        for name, actual, expected in zip(batch.rows._fields, batch.rows, oracle.rows, strict=True):
            kept = slice(None) if name in ("live", "endings", "finished") else meaningful
            torch.testing.assert_close(actual[kept], expected[kept], atol=1e-4, rtol=0, msg=name)
    assert step > 2


def test_beams_without_an_allowed_token_are_dead(ops, device):
    begin = VOCABULARY.timestamp_begin
    batch = start(ops, device, 3, beams=3, max_finished=3, max_first_timestamp=begin)
    ops.choose_tokens(draw_logits(3, 0, device), batch, VOCABULARY)
    assert batch.rows.tokens[1, PROMPT] == begin
    assert batch.rows.scores[1:, PROMPT].tolist() == pytest.approx([0, -torch.inf, -torch.inf])


@pytest.mark.parametrize("beams", [1, 3])
def test_non_finite_logits_show_in_the_score(ops, device, beams):
    batch = start(ops, device, beams, beams=beams)
    ops.choose_tokens(draw_logits(beams, 0, device) * torch.nan, batch, VOCABULARY)
    assert not batch.rows.scores[1:, PROMPT].isfinite().any()
    assert batch.rows.tokens.max() < VOCABULARY.size


def test_noise_samples_the_softmax():
    probabilities = torch.tensor([0.5, 0.3, 0.15, 0.05])
    noise = torch.stack([gumbel_noise(key, at, 4) for key in range(40) for at in range(100)])
    shares = (probabilities.log() + noise).argmax(dim=1).bincount() / len(noise)
    torch.testing.assert_close(shares, probabilities, atol=0.025, rtol=0)
