"""Who runs next. Counts slots, rows and bytes, and touches no tensor."""

import bisect
import heapq
import itertools

from ..errors import DeviceError
from .budget import Budget
from .requests import Job, Slot

SLOW_START_GROWTH = 3  # more open windows for each search that has ended
REGROWTH = 1 / 32  # likewise, after memory has run out
HANDICAP = 4  # batches of later arrivals that may pass for each step of priority, so none starves


class Scheduler:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._arrivals = itertools.count()
        self._waiting_slots: list[Slot] = []
        self._waiting_jobs: list[Job] = []
        self._slots: dict[Slot, None] = {}  # in the order of admission, as are the jobs
        self._jobs: dict[Job, None] = {}
        self._free_rows = list(range(1, budget.max_rows + 1))  # a heap; row 0 is the idle one
        self._free_bytes = budget.cache_bytes
        self._latest_job_bytes = 0  # the best guess at what the next window's search will take
        self._searches_done = 0  # since the engine was last idle
        self._ceiling = float(budget.max_windows)  # lowered when memory runs out

    @property
    def max_windows(self) -> int:
        return int(self._ceiling)

    def queue_slot(self, slot: Slot) -> None:
        budget = self._budget
        row_bytes = budget.search_bytes(1, budget.max_positions)
        widest = min(budget.max_rows, (budget.cache_bytes - budget.slot_bytes) // row_bytes)
        if slot.max_width > widest:
            raise DeviceError(
                f"a search {slot.max_width} wide does not fit in memory beside the model; "
                f"lower beam_size and best_of to {widest}"
            )
        slot.turn = next(self._arrivals) + slot.priority * HANDICAP * budget.max_windows
        bisect.insort(self._waiting_slots, slot, key=lambda each: each.turn)

    def queue_job(self, job: Job) -> None:
        bisect.insort(self._waiting_jobs, job, key=lambda each: each.slot.turn)

    def admit_slots(self) -> list[Slot]:
        """Windows for one encoder pass. Those already open get their rows first."""
        admitted: list[Slot] = []
        share = self.max_windows / self._budget.max_windows
        while (
            self._waiting_slots
            and (admitted or not self._ready_jobs())
            and len(admitted) < share * self._budget.encoder_windows
            and self._has_room(self._waiting_slots[0], len(admitted))
        ):
            admitted.append(self._waiting_slots.pop(0))
            self._slots[admitted[-1]] = None
            self._free_bytes -= self._budget.slot_bytes
        return admitted

    def admit_jobs(self) -> list[Job]:
        admitted: list[Job] = []
        for job in self._ready_jobs():
            needed = self._job_bytes(job)
            if needed > self._free_bytes or job.search.width > len(self._free_rows):
                break
            job.rows = tuple(heapq.heappop(self._free_rows) for _ in range(job.search.width))
            self._free_bytes -= needed
            if job.positions:
                self._latest_job_bytes = needed
            self._jobs[job] = None
            self._waiting_jobs.remove(job)
            admitted.append(job)
        return admitted

    def open_slots(self) -> list[Slot]:
        return list(self._slots)

    def evict(self) -> None:
        """Send every open window and its job back to wait, and admit half as many from now on."""
        slots, jobs = list(self._slots), list(self._jobs)
        for job in jobs:
            self.release_job(job)
            self.queue_job(job)
        self._slots.clear()
        self._waiting_slots = sorted(slots + self._waiting_slots, key=lambda each: each.turn)
        self._free_bytes = self._budget.cache_bytes
        self._ceiling = max(1, min(len(slots), self._ceiling) // 2)

    def jobs_of(self, slot: Slot) -> list[Job]:
        return [job for job in self._waiting_jobs if job.slot is slot]

    def release_slot(self, slot: Slot) -> None:
        if slot in self._slots:
            del self._slots[slot]
            self._free_bytes += self._budget.slot_bytes
        elif slot in self._waiting_slots:
            self._waiting_slots.remove(slot)
        if not (self._slots or self._waiting_slots):
            self._searches_done = 0
            self._raise_ceiling(self._ceiling)

    def release_job(self, job: Job) -> None:
        if job in self._jobs:
            del self._jobs[job]
            if job.positions and job.reply.done():
                self._searches_done += 1
                self._raise_ceiling(REGROWTH)
            self._free_bytes += self._job_bytes(job)
            for row in job.rows:
                heapq.heappush(self._free_rows, row)
        elif job in self._waiting_jobs:
            self._waiting_jobs.remove(job)

    def _raise_ceiling(self, windows: float) -> None:
        self._ceiling = min(self._ceiling + windows, self._budget.max_windows)

    def _ready_jobs(self) -> list[Job]:
        """Those of an evicted window wait until it has been encoded again."""
        return [job for job in self._waiting_jobs if job.slot in self._slots]

    def _has_room(self, slot: Slot, just_admitted: int) -> bool:
        budget = self._budget
        if not self._slots:
            return True
        if budget.slow_start and len(self._slots) > SLOW_START_GROWTH * self._searches_done:
            return False
        expected = budget.slot_bytes + (just_admitted + 1) * self._latest_job_bytes
        if len(self._slots) >= self.max_windows or expected > self._free_bytes:
            return False
        # Slots must leave room for any one search, or they could all wait for each other for ever.
        widest = max(slot, *self._slots, key=lambda each: each.max_width)
        left = budget.cache_bytes - (len(self._slots) + 1) * budget.slot_bytes
        return left >= self._widest_search_bytes(widest)

    def _widest_search_bytes(self, slot: Slot) -> int:
        return self._budget.search_bytes(slot.max_width, self._budget.max_positions)

    def _job_bytes(self, job: Job) -> int:
        return self._budget.search_bytes(job.search.width, job.positions)
