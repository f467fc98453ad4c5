"""The torch path for GPUs, against the reference. Without a GPU, both run on the CPU."""

import asyncio
from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from whisper_gpu.audio import N_FRAMES, N_SAMPLES, log_mel_spectrogram
from whisper_gpu.engine import Engine
from whisper_gpu.engine.budget import plan
from whisper_gpu.engine.runner import Runner
from whisper_gpu.engine.transfers import Transfers
from whisper_gpu.errors import DeviceError, ModelError
from whisper_gpu.model.precision import Precision
from whisper_gpu.search.request import Search
from whisper_gpu.search.start import RuleBook
from whisper_gpu_kernels import batched, reference
from whisper_gpu_kernels.batch import Member
from whisper_gpu_kernels.batched.pools import Pools
from whisper_gpu_kernels.caches import CacheLayout


def engine_on(ops, checkpoint, device, precision=None, **limits):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("whisper_gpu.engine.engine.for_device", lambda *_: ops)
        engine = Engine(checkpoint, device, precision or Precision.of("float32", device), **limits)
    scheduler = engine._batcher._scheduler
    scheduler._budget = replace(scheduler._budget, slow_start=False)
    return engine


@pytest.fixture(scope="module")
def engines(tiny_checkpoint):
    """The oracle stays on the CPU, since it would read from a GPU at every row."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    fast = engine_on(batched, tiny_checkpoint, device, batch_size=4)
    oracle = engine_on(reference, tiny_checkpoint, torch.device("cpu"))
    yield fast, oracle
    fast.close()
    oracle.close()


@pytest.fixture(scope="module")
def mels(samples):
    return [log_mel_spectrogram(each.path, padding=N_SAMPLES)[:, :N_FRAMES] for each in samples]


@pytest.fixture(scope="module")
def search(tiny_checkpoint):
    tokenizer = tiny_checkpoint.tokenizer
    prompt = tokenizer.sot_sequence("en", "transcribe")
    return Search(prompt=prompt, suppress=tokenizer.non_speech_tokens, max_tokens=20)


def run(engine, work):
    """Each item is a window's log-mel and the searches that share that window at one time."""

    async def decode(mel, *searches):
        async with engine.window(lambda: engine.upload(mel)) as window:
            return await asyncio.gather(*map(window.decode, searches))

    async def together():
        return await asyncio.gather(*(decode(*each) for each in work))

    return [result for results in engine.submit(together()).result() for result in results]


def test_a_mixed_batch_gives_what_the_reference_does(engines, mels, search, tiny_checkpoint):
    """More windows than slots, so slots and rows are reused, and batches have holes."""
    tokenizer = tiny_checkpoint.tokenizer
    history = (tokenizer.sot_prev, *tokenizer.encode(" Chapter one." * 18))  # crosses position 64
    work = [
        (mels[0], replace(search, timestamps=False, max_tokens=3, suppress=frozenset({11, 13}))),
        (mels[1], replace(search, width=5), search),
        (mels[2], replace(search, width=3, temperature=0.9, seed=5, max_tokens=8)),
        (mels[3], replace(search, prompt=history + search.prompt, width=2, max_tokens=40)),
        (mels[1], replace(search, width=3, patience=2.0)),
    ]
    actual, expected = (run(engine, work) for engine in engines)
    assert [each.tokens for each in actual] == [each.tokens for each in expected]
    assert {each.ending for each in expected} == {"limit", "end_of_text"}
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.ending == theirs.ending
        assert ours.sum_logprob == pytest.approx(theirs.sum_logprob, abs=2e-3)
        assert ours.no_speech_prob == pytest.approx(theirs.no_speech_prob, abs=1e-4)


def test_languages_and_word_times_are_those_of_the_reference(engines, mels, search):
    async def ask(engine, mel, text, frames):
        async with engine.window(lambda: engine.upload(mel)) as window:
            tokens = engine.tokenizer.encode(text)
            return await window.language_probs(), await window.align(search.prompt, tokens, frames)

    async def both(engine):
        return await asyncio.gather(
            ask(engine, mels[1], " He was not an ill-disposed young man.", 299),
            ask(engine, mels[0], " And Mr. John Dashwood had then leisure to consider", 420),
        )

    actual, expected = (engine.submit(both(engine)).result() for engine in engines)
    for (languages, aligned), (their_languages, theirs) in zip(actual, expected, strict=True):
        assert languages == pytest.approx(their_languages, abs=1e-4)
        assert aligned.starts == theirs.starts
        assert aligned.probabilities == pytest.approx(theirs.probabilities, abs=1e-3)


def test_a_nan_stays_in_its_own_window(engines, mels, search):
    """The longer prompt leaves the other window empty seats."""
    fast, tokenizer = engines[0], engines[0].tokenizer
    longer = replace(search, prompt=(tokenizer.sot_prev, 11, 13, *search.prompt), max_tokens=2)

    async def decode(mel, search):
        async with fast.window(lambda: fast.upload(mel)) as window:
            return await window.decode(search)

    async def both():
        work = decode(mels[0] * torch.nan, longer), decode(mels[1], replace(search, max_tokens=3))
        return await asyncio.gather(*work, return_exceptions=True)

    broken, good = fast.submit(both()).result()
    assert isinstance(broken, ModelError)
    assert tokenizer.decode(good.tokens) == " He was"


def test_a_failed_encoding_frees_its_slot(engines, mels, search, monkeypatch):
    fast = engines[0]
    monkeypatch.setattr(fast.runner, "encoder", None)
    with pytest.raises(TypeError):
        run(fast, [(mels[0], search)])
    assert not fast.runner.caches._taken


def test_pools_grow_fourfold_and_shrink_to_a_ceiling(device, tiny_checkpoint, search):
    layout = CacheLayout(layers=1, heads=1, frames=2, dtype=torch.float32, device=device)
    moves = []
    limits = {"max_windows": 48, "max_rows": 240, "positions": 4, "vocabulary": 51865}
    pools = Pools(layout, **limits, on_move=lambda: moves.append(1))
    rules = RuleBook(tiny_checkpoint.tokenizer, 448, device).rules(search)

    def sizes(cache):
        pooled = pools.batch(
            [Member((1,), 1, cache, None, rules)], None, prefill=True, reach=0
        ).pooled
        return len(pooled.audio), len(pooled.text) // 4

    [first] = pools.cross_caches(1)
    first.fill_(7)
    assert sizes(first) == (3, 15)
    moves.clear()
    assert sizes(pools.cross_caches(3)[-1]) == (12, 15)
    assert len(moves) == 1 and first.eq(7).all()
    pools.release(ceiling=1)
    assert sizes(*pools.cross_caches(1)) == (1, 5)


def test_attention_that_is_not_fused_goes_in_parts(device, monkeypatch):
    qkv = torch.randn(3, 40, 3 * 128, device=device)
    monkeypatch.setattr(batched.attention, "_is_fused", lambda *_: False)
    monkeypatch.setattr(batched.attention, "_UNFUSED_BYTES", 200_000)
    torch.testing.assert_close(batched.encoder_attention(qkv), reference.encoder_attention(qkv))


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        self.names.append(operator.overloadpacket.__name__)
        return operator(*arguments, **keywords or {})


@torch.inference_mode()
def test_a_step_reads_nothing_and_takes_no_more_calls_for_more_rows(
    tiny_checkpoint, device, search
):
    runner = Runner(
        tiny_checkpoint, Precision.of("float32", device), batched, 40, Transfers(device), 8
    )
    book = RuleBook(runner.tokenizer, runner.config.n_text_ctx, device)
    caches = [cache.normal_() for cache in runner.caches.cross_caches(8)]

    def operators(windows):
        searches = [replace(search, width=5, temperature=i % 2 / 2) for i in range(windows)]
        members = [
            Member(tuple(range(1 + 5 * i, 6 + 5 * i)), 3, caches[i], None, book.rules(each))
            for i, each in enumerate(searches)
        ]
        runner.start(members, searches)
        batch = runner.step_batch(members, reach=3)
        with Operators() as seen:
            runner._step(batch)
        assert runner.rows.position[1 : 1 + 5 * windows].tolist() == [3] * 5 * windows
        return seen.names

    few, many = operators(2), operators(8)
    assert len(many) <= len(few)
    assert not {"item", "_local_scalar_dense", "is_nonzero", "nonzero", "tolist"} & set(many)


def test_int8_keeps_the_weights_in_eight_bits(tiny_checkpoint, device, mels, search):
    precision = Precision.int8_on_gpu(has_float8=True)
    if device.type == "cpu":
        precision = replace(precision, dtype=torch.float32)  # a CPU is slow in float16
    engine = engine_on(batched, tiny_checkpoint, device, precision, batch_size=1)
    [result] = run(engine, [(mels[1], search)])
    weight = engine.runner.encoder.layers[0][1].contract.weight
    engine.close()
    assert weight.values.dtype == torch.int8
    assert "young man" in tiny_checkpoint.tokenizer.decode(result.tokens)


def test_a_search_wider_than_the_text_pool_is_refused(tiny_checkpoint, device, mels):
    precision = Precision.of("float32", device)
    least = plan(tiny_checkpoint.config, precision, device, 1, None, pooled=True).least_bytes
    engine = engine_on(batched, tiny_checkpoint, device, max_memory=least + 100)

    async def open_wide():
        async with engine.window(lambda: engine.upload(mels[0]), max_width=6):
            pass

    with pytest.raises(DeviceError, match="lower beam_size and best_of to 5"):
        engine.submit(open_wide()).result()
    engine.close()
