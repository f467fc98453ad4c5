"""The product's own engine on the fixed work, from log-mel on the device to tokens on the host."""

import asyncio
import statistics
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from benchmarks.shapes import N_TOKENS, Case, random_mel
from whisper_gpu.engine import Engine
from whisper_gpu.engine.budget import ENCODER_WINDOWS, cache_positions
from whisper_gpu.engine.runner import Runner
from whisper_gpu.engine.transfers import Transfers
from whisper_gpu.model.checkpoints import Checkpoint
from whisper_gpu.model.precision import Precision
from whisper_gpu.search.history import Candidate, History
from whisper_gpu.search.request import Search
from whisper_gpu.search.start import RuleBook
from whisper_gpu.tokenizer import Tokenizer
from whisper_gpu_kernels import Backend, reference
from whisper_gpu_kernels.batch import Member
from whisper_gpu_kernels.rows import rows_of

WARM_UPS = 2  # an encoder's graph is captured on its second use
TIMED_RUNS = 3
CHECKED_STEP = 40
# Relative, in the norm, against float32.
MAX_LOGITS_ERROR = {"float32": 1e-4, "float16": 1e-2, "bfloat16": 5e-2, "int8": 1e-1}


def measure(
    checkpoint: Checkpoint,
    cases: Sequence[Case],
    device: torch.device,
    precision: Precision,
    tokens: int = N_TOKENS,
    backend: Backend | None = None,
) -> list[dict[str, Any]]:
    engine = Engine(checkpoint, device, precision, backend=backend)
    try:
        work = [
            (
                random_mel(case.windows, checkpoint.config.n_mels, device),
                fixed_search(checkpoint.tokenizer, case.beam, tokens),
            )
            for case in cases
        ]
        errors = engine.submit(_logits_errors(engine, checkpoint, work)).result()
        if not all(error < MAX_LOGITS_ERROR[precision.name] for error in errors):
            raise AssertionError(f"the logits differ from the reference's by {errors}")
        return [
            {
                "windows": case.windows,
                "beam": case.beam,
                "logits_error": error,
                "ms": median_ms(engine, *each),
            }
            for case, each, error in zip(cases, work, errors, strict=True)
        ]
    finally:
        engine.close()


def fixed_search(tokenizer: Tokenizer, beam: int, tokens: int) -> Search:
    """Every logit rule is on, but end-of-text is banned."""
    return Search(
        prompt=tokenizer.sot_sequence("en", "transcribe"),
        width=beam,
        max_tokens=tokens,
        suppress=tokenizer.non_speech_tokens | {tokenizer.eot},
    )


def median_ms(engine: Engine, mels: Tensor, search: Search) -> float:
    async def decode(index: int) -> int:
        async with engine.window(partial(mels.__getitem__, index), search.width) as window:
            return len((await window.decode(search)).tokens)

    async def decode_all() -> list[int]:
        return await asyncio.gather(*map(decode, range(len(mels))))

    times = []
    for _ in range(WARM_UPS + TIMED_RUNS):
        start = time.perf_counter()
        lengths = engine.submit(decode_all()).result()
        times.append(1e3 * (time.perf_counter() - start))
        assert lengths == [search.max_tokens] * len(mels)
    return statistics.median(times[WARM_UPS:])


async def _logits_errors(
    engine: Engine, checkpoint: Checkpoint, work: Sequence[tuple[Tensor, Search]]
) -> list[float]:
    if engine.device.type == "cuda":
        torch.cuda.synchronize()  # the log-mel was made on another stream
    exact = Precision.of("float32", engine.device)
    oracle = Runner(checkpoint, exact, reference, 1, Transfers(engine.device))
    errors = []
    for mels, search in work:
        errors.append(_logits_error(engine.runner, oracle, mels[: engine.capacity], search))
        engine.runner.release_memory()
    return errors


def _logits_error(fast: Runner, oracle: Runner, mels: Tensor, search: Search) -> float:
    """Step the whole batch, then give its last row's log-mel and tokens to the reference."""
    rules = RuleBook(fast.tokenizer, fast.config.n_text_ctx, fast.layout.device).rules(search)
    caches = [
        cache for block in mels.split(ENCODER_WINDOWS) for cache in fast.encode(block.unbind())
    ]
    members = [
        Member(
            tuple(range(1 + index * search.width, 1 + (index + 1) * search.width)),
            len(search.prompt),
            cache,
            fast.caches.self_cache(search.width, cache_positions(rules.last_position)),
            rules,
        )
        for index, cache in enumerate(caches)
    ]
    steps = min(CHECKED_STEP, search.max_tokens - 1)
    fast.start(members, [search] * len(members))
    fast.step(members, steps)
    fast.forget_batch()
    last_row = len(mels) * search.width - 1
    logits = fast.decoder.logits(
        fast.decoder(fast.step_batch(members, len(search.prompt) + steps))
    )[last_row]

    last = Candidate(search.width - 1, len(search.prompt) - 1 + steps, 0.0, "limit")
    sampled = History(search, members[-1].rows).tokens(rows_of(fast.table.cpu().numpy()), last)
    forced = Search(prompt=(*search.prompt, *sampled))
    cache = oracle.layout.cross_cache()
    oracle.decoder.remember(oracle.encoder(mels[-1:].mT), [cache], cache.new_empty(0))
    batch = oracle.prefill_batch([Member((1,), len(forced.prompt), cache)], [forced])
    expected = oracle.decoder.logits(oracle.decoder(batch))[-1]
    return float((logits - expected).norm() / expected.norm())
