"""The loop that keeps the device busy: prefill, step everything, and encode what has arrived."""

import asyncio
import logging
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from whisper_gpu_kernels.batch import Member
from whisper_gpu_kernels.rows import rows_of

from ..search.history import History
from ..search.request import Hypothesis
from ..search.start import RuleBook
from .budget import ALIGNED_TOKENS, Budget, cache_positions, out_of_memory
from .lanes import Lane
from .memory import is_out_of_memory
from .requests import Align, Decode, Detect, Job, Request, Slot
from .runner import Runner
from .scheduler import Scheduler
from .transfers import Transfers

STEPS_PER_LOOK = 4  # on a GPU: steps between two copies of the rows to the host
STEPS_PER_PASS = 8  # likewise, ahead of an encoder pass
STEPS_PER_WINDOW = 4  # about as many take as long as a window's encoding
SETTLING_TURNS = 3  # of the event loop: a reply reaches its caller, who makes the next request
STEPS_PER_ALIGNMENT = 96  # on a GPU, where a pass for each few windows would keep Python too busy
PAUSE = 0.002  # seconds for which the others stand still for a clip, as one step of their credit

R = TypeVar("R", bound=Request)


@dataclass
class Running:
    member: Member
    history: History
    steps_left: int
    no_speech_probs: asyncio.Future[np.ndarray]  # of the whole prefill that it was part of
    index: int


class _Pass(NamedTuple):
    """Of the encoder."""

    slots: list[Slot]
    end: asyncio.Future[np.ndarray]  # done when it has run


class Batcher:
    def __init__(self, runner: Runner, budget: Budget, transfers: Transfers) -> None:
        self.rule_book = RuleBook(runner.tokenizer, runner.config.n_text_ctx, runner.layout.device)
        self._runner, self._budget = runner, budget
        self._scheduler = Scheduler(budget)
        self._fetch = transfers.fetch
        self._prefill_tokens = budget.encoder_windows * runner.config.n_audio_ctx // 2
        self._admitted: list[Job] = []
        self._running: dict[Job, Running] = {}
        self._looks: deque[tuple[list[Job], asyncio.Future[np.ndarray]]] = deque()
        self._changed, self._turnstile = asyncio.Event(), asyncio.Lock()
        self._steps_unaligned = 0
        self._has_warned = False
        self._last_pass: asyncio.Future[np.ndarray] | None = None

    def count_clips(self, change: int) -> None:
        self._scheduler.n_clips += change
        self._changed.set()

    def open(self, slot: Slot) -> None:
        self._scheduler.queue_slot(slot)
        self._changed.set()

    def close(self, slot: Slot) -> None:
        self._scheduler.release_slot(slot)
        if slot.cross_cache is not None:
            self._runner.caches.free(slot.cross_cache)
        slot.cross_cache = None
        self._changed.set()

    async def run(self, job: Job) -> Any:
        self._scheduler.queue_job(job)
        self._changed.set()
        try:
            return await job.reply
        finally:
            self._scheduler.release_job(job)
            if self._running.pop(job, None):
                self._runner.forget_batch()
            self._changed.set()

    async def take_turn(self, slot: Slot) -> None:
        """For callers that one pass answers together, and that each have much to do in Python.

        They go on one at a time, so that this loop can feed the device in between. A clip
        needs dozens of turns of the event loop, so it does not queue here, and while it is under
        way the others wait here with their slots.
        """
        if not slot.lane.is_pressing:
            async with self._turnstile:
                await asyncio.sleep(0)
                await self.give_way(slot.lane)

    async def give_way(self, lane: Lane) -> None:
        while not lane.is_pressing and self._scheduler.pauses_callers:
            await asyncio.sleep(PAUSE)

    async def serve(self) -> None:
        while True:
            if not (self._running or self._admitted):
                await self._changed.wait()
            for _ in range(SETTLING_TURNS):
                await asyncio.sleep(0)
            self._changed.clear()
            try:
                await self._advance()
                continue
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
            self._recover()  # out here, the error no longer holds the failed pass's tensors

    def shrink(self) -> None:
        """Drop all that is on the device, to do it again in a smaller batch.

        A window can be encoded again and a search repeats itself, so callers notice only a delay.
        """
        for slot in self._scheduler.open_slots():
            slot.cross_cache = None
        self._scheduler.evict()
        for held in (self._admitted, self._running, self._looks):
            held.clear()
        self._runner.release_memory(self._scheduler.max_windows)
        self._changed.set()
        level = logging.DEBUG if self._has_warned else logging.WARNING
        message = "the GPU ran out of memory: going on with batches of at most %d"
        logging.getLogger("whisper_gpu").log(level, message, self._scheduler.max_windows)
        self._has_warned = True

    def _recover(self) -> None:
        slots = self._scheduler.open_slots()
        self.shrink()
        if len(slots) == 1:
            slots[0].failures_alone += 1
            for request in self._waiting_on(slots) if slots[0].failures_alone > 1 else ():
                request.fail(out_of_memory(self._budget))

    def _waiting_on(self, slots: Iterable[Slot]) -> Iterator[Request]:
        """An evicted window has had its reply, and its caller waits for a job instead."""
        for slot in slots:
            yield slot
            yield from self._scheduler.jobs_of(slot)

    async def _advance(self) -> None:
        """On a GPU, queue more work before looking at the last steps, so that it never waits.

        The encoder's pass comes last. It is the only one that lasts long enough for the callers to
        do their work in Python on what the steps before it have found.
        """
        scheduler, runs_ahead = self._scheduler, self._runner.runs_ahead
        self._admitted += scheduler.admit_jobs()
        slots = scheduler.admit_slots()
        if slots and (scheduler.has_slot_to_admit() or not runs_ahead):
            await self._keep_queue_short(self._encode(slots))
            return  # fill the batch first: a step costs much the same for one window more

        only_pressing, is_giving_way = scheduler.runs_only_pressing, scheduler.is_giving_way
        self._steps_unaligned += STEPS_PER_WINDOW * len(slots)
        self._prefill(only_pressing)
        n_steps, most = 0, STEPS_PER_PASS if slots else STEPS_PER_LOOK if runs_ahead else 1
        with _failing(self._running):
            n_steps = self._queue_steps(_chosen(self._running, only_pressing), most)
        encoded = self._encode(slots)
        with _failing(self._running):
            await self._look(n_left=int(runs_ahead and n_steps > 0 and not encoded))
        await self._keep_queue_short(encoded)

        scheduler.count_steps(n_steps)
        if is_giving_way:
            if not n_steps:
                with suppress(TimeoutError):
                    async with asyncio.timeout(PAUSE):
                        await self._changed.wait()
            self._changed.set()  # the others go on once the credit is spent

    def _encode(self, slots: list[Slot]) -> _Pass | None:
        if not slots:
            return None
        self._changed.set()
        mels, samples = {}, {}
        for slot in (slot for slot in slots if not slot.reply.cancelled()):
            if isinstance(slot.audio, np.ndarray):
                samples[slot] = slot.audio
            else:
                with _failing(self._waiting_on([slot])):
                    mels[slot] = slot.audio()
        with _failing(self._waiting_on([*mels, *samples])):
            if samples:
                mels.update(zip(samples, self._runner.log_mels([*samples.values()]), strict=True))
            if mels:
                for slot, cache in zip(mels, self._runner.encode([*mels.values()]), strict=True):
                    slot.cross_cache = cache
                    slot.answer(None)
                return _Pass([*mels], self._fetch(self._runner.table[:1, :1]))
        return None

    async def _keep_queue_short(self, queued: _Pass | None) -> None:
        """Wait for the encoder pass before this one.

        A clip then finds at most two queued, and the windows that come meanwhile share the next.
        """
        if queued:
            before, self._last_pass = self._last_pass, queued.end
            with _failing(self._waiting_on(queued.slots)):
                if before:
                    await before

    def _prefill(self, only_pressing: bool) -> None:
        jobs = _awaited(self._admitted)
        self._admitted = [job for job in jobs if only_pressing and not job.slot.lane.is_pressing]
        jobs = _chosen(jobs, only_pressing)
        is_early = self._runner.runs_ahead and self._steps_unaligned < STEPS_PER_ALIGNMENT
        if is_early and _chosen(self._running, only_pressing):
            self._admitted += [job for job in jobs if isinstance(job, Align)]
            jobs = [job for job in jobs if not isinstance(job, Align)]
        else:
            self._steps_unaligned = 0
        for kind, begin in ((Detect, self._detect), (Align, self._align), (Decode, self._decode)):
            limit = ALIGNED_TOKENS if kind is Align else self._prefill_tokens
            for group in _passes([job for job in jobs if type(job) is kind], limit):
                with _failing(group):
                    begin(group, [self._member(job) for job in group])

    def _member(self, job: Job) -> Member:
        assert job.slot.cross_cache is not None
        cache = rules = None
        if job.positions:
            cache = self._runner.caches.self_cache(job.search.width, cache_positions(job.positions))
            rules = self.rule_book.rules(job.search)
        return Member(job.rows, len(job.search.prompt), job.slot.cross_cache, cache, rules)

    def _detect(self, jobs: Sequence[Job], members: Sequence[Member]) -> None:
        logits = self._runner.start(members, [job.search for job in jobs])
        first, count = self._runner.tokenizer.sot + 1, len(self._runner.tokenizer.languages)
        probabilities = self._fetch(logits[:, first : first + count].softmax(dim=-1))
        for index, job in enumerate(jobs):
            job.answer((probabilities, index))

    def _align(self, jobs: Sequence[Job], members: Sequence[Member]) -> None:
        aligns = [job for job in jobs if isinstance(job, Align)]
        searches = [job.search for job in aligns]
        skipped, frames = [job.skipped for job in aligns], [job.frames for job in aligns]
        scored = any(job.wants_probabilities for job in aligns)
        aligned = self._runner.align(members, searches, skipped, frames, scored=scored)
        starts, probabilities = map(self._fetch, aligned)
        first_start = first_query = 0
        for job in aligns:
            job.answer((starts, first_start, probabilities, first_query + job.skipped))
            first_start += len(job.search.prompt) - job.skipped - 1
            first_query += len(job.search.prompt)

    def _decode(self, jobs: Sequence[Job], members: Sequence[Member]) -> None:
        logits = self._runner.start(members, [job.search for job in jobs])
        no_speech = self._fetch(logits.softmax(dim=-1)[:, self._runner.tokenizer.no_speech])
        for index, (job, member) in enumerate(zip(jobs, members, strict=True)):
            steps = job.positions + 1 - member.prompt_length
            self._running[job] = Running(
                member, History(job.search, job.rows), steps, no_speech, index
            )

    async def _look(self, n_left: int) -> None:
        """Answer the searches that have ended, leaving the last `n_left` copies of the rows."""
        while len(self._looks) > n_left:
            jobs, table = self._looks.popleft()
            rows = rows_of(await table)
            for job in jobs:
                if running := self._running.get(job):
                    no_speech_prob = float((await running.no_speech_probs)[running.index])
                    with _failing([job]):
                        if best := running.history.winner(rows):
                            tokens = running.history.tokens(rows, best)
                            job.answer(Hypothesis(tokens, best.score, no_speech_prob, best.ending))

    def _queue_steps(self, jobs: list[Job], most: int) -> int:
        jobs = [job for job in _awaited(jobs) if self._running[job].steps_left > 0]
        if not jobs:
            return 0
        running = [self._running[job] for job in jobs]
        count = min(most, max(each.steps_left for each in running))
        self._runner.step([each.member for each in running], count)
        self._steps_unaligned += count
        for each in running:
            each.steps_left -= count
        used = 1 + max(job.rows[-1] for job in jobs)
        self._looks.append((jobs, self._fetch(self._runner.table[:used])))
        return count


def _chosen(jobs: Iterable[Job], only_pressing: bool) -> list[Job]:
    return [job for job in jobs if not only_pressing or job.slot.lane.is_pressing]


def _awaited(requests: Iterable[R]) -> list[R]:
    return [request for request in requests if not request.reply.done()]


def _passes(jobs: list[Job], max_tokens: int) -> Iterator[list[Job]]:
    """Groups whose prompts together fit the scratch space."""
    first = tokens = 0
    for index, job in enumerate(jobs):
        tokens += len(job.search.prompt)
        if tokens > max_tokens:
            yield jobs[first:index]
            first, tokens = index, len(job.search.prompt)
    if jobs:
        yield jobs[first:]


@contextmanager
def _failing(requests: Iterable[Request]) -> Iterator[None]:
    """An error belongs to the callers whose work raised it; the engine goes on for the others."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            raise
        for request in requests:
            request.fail(error)
