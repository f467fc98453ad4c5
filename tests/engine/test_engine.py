import asyncio
import threading
import weakref
from dataclasses import replace
from itertools import groupby

import pytest
import torch

from whisper_gpu.audio import N_FRAMES, N_SAMPLES, log_mel_spectrogram
from whisper_gpu.engine import Engine, Lane
from whisper_gpu.engine.runner import Runner
from whisper_gpu.errors import DeviceError, ModelError, OptionError
from whisper_gpu.model.precision import Precision
from whisper_gpu.search.request import WATCH_INTERVAL, Search


@pytest.fixture(scope="module")
def engine(tiny_checkpoint, device):
    engine = Engine(tiny_checkpoint, device, Precision.of("float32", device), batch_size=3)
    yield engine
    engine.close()


@pytest.fixture(scope="module")
def mels(samples):
    return [log_mel_spectrogram(each.path, padding=N_SAMPLES)[:, :N_FRAMES] for each in samples]


@pytest.fixture
def search(engine):
    tokenizer = engine.tokenizer
    prompt = tokenizer.sot_sequence("en", "transcribe")
    return Search(prompt=prompt, suppress=tokenizer.non_speech_tokens)


async def decode(engine, mel, *searches, priority=0):
    async with engine.window(lambda: engine.upload(mel), priority=priority) as window:
        return [await window.decode(search) for search in searches]


def run(engine, *coroutines):
    async def together():
        return await asyncio.gather(*coroutines, return_exceptions=True)

    return engine.submit(together()).result()


def test_batch_companions_change_nothing(engine, mels, search):
    history = (engine.tokenizer.sot_prev, *engine.tokenizer.encode(" Chapter one." * 9))
    searches = [
        search,
        replace(search, width=5),
        replace(search, width=3, temperature=0.9, seed=5, max_tokens=12),
        replace(search, prompt=history + search.prompt, width=2),
        replace(search, timestamps=False, max_tokens=5),
    ]
    work = list(zip(mels, searches, strict=True))
    alone = [engine.submit(decode(engine, *each)).result() for each in work]
    together = [engine.submit(decode(engine, *each)) for each in work]
    for [single], future in zip(alone, together, strict=True):
        [batched] = future.result()
        assert batched.tokens == single.tokens
        assert batched.sum_logprob == pytest.approx(single.sum_logprob, abs=1e-3)
        assert batched.no_speech_prob == pytest.approx(single.no_speech_prob, abs=1e-4)


@pytest.mark.parametrize("backend", ["own", "torch"])
def test_a_search_stands_still_for_a_clip_and_ends_the_same(
    engine, tiny_checkpoint, device, mels, search, backend, monkeypatch, request
):
    if backend == "torch":
        engine = Engine(tiny_checkpoint, device, Precision.of("float32", device), 3, None, backend)
        request.addfinalizer(engine.close)
    long, short = replace(search, width=2, max_tokens=14), replace(search, max_tokens=4)
    [expected] = engine.submit(decode(engine, mels[0], long)).result()
    stepped, step, has_begun = [], Runner.step, asyncio.Event()

    def note_step(runner, members, count):
        stepped.append("+".join("long" if len(each.rows) == 2 else "clip" for each in members))
        has_begun.set()
        step(runner, members, count)

    async def in_lane(lane, mel, search):
        if lane is Lane.CLIP:
            await has_begun.wait()
        with engine.lane(lane):
            return await decode(engine, mel, search)

    monkeypatch.setattr(Runner, "step", note_step)
    [paused], _ = run(engine, in_lane(Lane.LONG, mels[0], long), in_lane(Lane.CLIP, mels[1], short))
    assert [name for name, _ in groupby(stepped)] == ["long", "clip", "long"]
    assert paused.tokens == expected.tokens
    assert paused.sum_logprob == pytest.approx(expected.sum_logprob, abs=1e-3)


@pytest.mark.cuda
def test_a_prefill_of_a_familiar_size_reads_its_own_windows(engine, mels, search):
    """It is padded, and from its second use it is a graph."""
    short = replace(search, max_tokens=4)
    alone = [engine.submit(decode(engine, mel, short)).result()[0] for mel in mels]
    for first in range(3):
        together = run(engine, *(decode(engine, mel, short) for mel in mels[first : first + 3]))
        for [batched], single in zip(together, alone[first:], strict=False):
            assert batched.tokens == single.tokens
            assert batched.no_speech_prob == pytest.approx(single.no_speech_prob, abs=1e-4)
    assert len({each.no_speech_prob for each in alone}) == len(mels)


@pytest.mark.cuda
def test_windows_that_are_encoded_from_graphs_keep_their_own_audio(
    tiny_checkpoint, device, mels, search
):
    """13 windows take three graphs, which are replayed from their third use."""
    engine = Engine(tiny_checkpoint, device, Precision.of("float32", device))
    short = replace(search, max_tokens=6)
    alone = [engine.submit(decode(engine, mel, short)).result()[0].tokens for mel in mels]
    for first in range(3):
        order = [(first + index) % len(mels) for index in range(13)]
        together = run(engine, *(decode(engine, mels[index], short) for index in order))
        assert [each.tokens for [each] in together] == [alone[index] for index in order]
    engine.close()


def test_what_calls_share_is_made_once_and_dropped_on_closing(tiny_checkpoint, device):
    engine = Engine(tiny_checkpoint, device, Precision.of("float32", device), batch_size=1)
    kept = weakref.ref(engine.shared("network", lambda: torch.zeros(1, device=device)))
    assert engine.shared("network", list) is kept()
    engine.close()
    assert kept() is None


def test_the_seed_decides_the_sample(engine, mels, search):
    hot = replace(search, temperature=2.0, max_tokens=8)
    [(first, again, other)] = run(engine, decode(engine, mels[1], hot, hot, replace(hot, seed=1)))
    assert first.tokens == again.tokens != other.tokens


def test_one_token_is_sampled_past_the_last_position(engine, mels, search):
    tokenizer = engine.tokenizer
    prompt = (tokenizer.sot_prev, *[tokenizer.blank] * 440, *search.prompt)
    endless = replace(search, prompt=prompt, suppress=frozenset({tokenizer.eot}))
    [(greedy, beam)] = run(engine, decode(engine, mels[1], endless, replace(endless, width=2)))
    assert len(prompt) + len(greedy.tokens) == len(prompt) + len(beam.tokens) == 449
    assert greedy.ending == beam.ending == "limit"


@pytest.mark.parametrize("changes", [{}, {"width": 3}, {"width": 2, "temperature": 0.1}])
def test_a_hopeless_search_is_abandoned(engine, mels, search, changes):
    [[result]] = run(engine, decode(engine, mels[0], replace(search, abandon=bool, **changes)))
    assert (result.ending, len(result.tokens)) == ("abandoned", WATCH_INTERVAL)


def test_an_alignment_is_the_same_without_probabilities(engine, mels, search):
    text = engine.tokenizer.encode(" He was not an ill-disposed young man.")

    async def align(scored):
        async with engine.window(lambda: engine.upload(mels[1])) as window:
            return await window.align(search.prompt, text, 299, with_probabilities=scored)

    [full], [bare] = run(engine, align(True)), run(engine, align(False))
    assert (bare.starts, bare.probabilities) == (full.starts, [])
    assert len(full.probabilities) == len(text) == len(full.starts) - 1


def test_an_error_reaches_only_its_own_caller(engine, mels, search):
    short = replace(search, max_tokens=3)
    broken, overlong, unreadable, [good] = run(
        engine,
        decode(engine, mels[0] * torch.nan, short),
        decode(engine, mels[0], replace(short, prompt=search.prompt * 200)),
        decode(engine, "not a tensor", short),
        decode(engine, mels[1], short),
    )
    assert isinstance(broken, ModelError) and "non-finite" in str(broken)
    assert isinstance(overlong, OptionError) and isinstance(unreadable, TypeError)
    assert engine.tokenizer.decode(good.tokens) == " He was"


def test_cancelling_frees_the_slots(engine, mels, search):
    started = threading.Semaphore(0)

    async def hog():
        async with engine.window(lambda: engine.upload(mels[1])) as window:
            started.release()
            while True:
                await window.decode(search)

    hogs = [engine.submit(hog()) for _ in range(engine.capacity)]
    for _ in hogs:
        started.acquire()
    waiting = engine.submit(decode(engine, mels[1], replace(search, max_tokens=3)))
    assert not waiting.done()
    for each in hogs:
        each.cancel()
    assert len(waiting.result()[0].tokens) == 3


def test_a_model_that_cannot_fit_is_refused(tiny_checkpoint, device):
    with pytest.raises(DeviceError, match=r"needs 0\.\d GB and 0\.1 GB is available"):
        Engine(tiny_checkpoint, device, Precision.of("float32", device), max_memory=10**8)


@pytest.mark.cuda
def test_a_new_batch_size_compiles_nothing(tiny_checkpoint, device, mels, search):
    import triton

    engine = Engine(tiny_checkpoint, device, Precision.of("float16", device), backend="kernels")
    misses = []
    with triton.knobs.compilation.scope():
        triton.knobs.compilation.listener = lambda src, cache_hit, **_: misses.extend(
            [] if cache_hit else [src.name]
        )
        for windows, width in [(1, 1), (1, 5), (3, 1), (7, 5), (23, 1), (70, 5)]:
            each = replace(search, width=width, max_tokens=6)
            results = run(engine, *(decode(engine, mels[1], each) for _ in range(windows)))
            assert {len(result.tokens) for [result] in results} == {6}
    engine.close()
    assert misses == []


@pytest.mark.cuda
@pytest.mark.parametrize("compute_type", ["float16", "int8"])
def test_repeatable_kernels_give_the_same_bits_in_any_batch(
    tiny_checkpoint, device, mels, search, compute_type
):
    precision = Precision.of(compute_type, device)
    engine = Engine(tiny_checkpoint, device, precision, backend="kernels", repeatable=True)
    beam = replace(search, width=5)
    results = set()
    for n_others in (0, 1, 7, 40, 127):
        others = (decode(engine, mels[index % 5], beam) for index in range(n_others))
        [mine, *_] = run(engine, decode(engine, mels[0], search, beam), *others)
        results.add(tuple((tuple(each.tokens), each.sum_logprob) for each in mine))
    engine.close()
    assert len(results) == 1
