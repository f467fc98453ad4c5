"""Who runs next. Counts slots, rows and bytes, and touches no tensor."""

import bisect
import heapq
import itertools
import math

from ..errors import DeviceError
from .budget import Budget
from .lanes import Lane
from .requests import Job, Slot

SLOW_START_GROWTH = 3  # more open windows for each search that has ended
REGROWTH = 1 / 32  # likewise, after memory has run out
HANDICAP = 4  # batches of later arrivals that may pass for each step of priority, so none starves
HEAD_START = 3  # steps of priority, which put any pressing window before all others
MOST_CREDIT = 448  # steps: enough for a clip's two longest searches
SPARE_SHARE = 1 / 16  # of the slots, which long recordings leave for pressing windows


class Scheduler:
    """Clips and live streams are pressing. While there are any, other windows give way to them.

    Those are then neither encoded nor stepped, since a full batch takes many times as long as a
    clip's own. Giving way spends credit, which only the others' steps earn, so they always get at
    least half of the steps, and those are the far larger ones.
    """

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
        self.n_clips = 0  # under way, also while their audio is still being read
        self._pressing: set[Slot] = set()  # waiting or open
        self._credit = MOST_CREDIT

    @property
    def max_windows(self) -> int:
        return int(self._ceiling)

    @property
    def is_giving_way(self) -> bool:
        """Whether there are windows that are not pressing, and no more of them may be opened."""
        return bool(self.n_clips or self._pressing) and self._credit > 0 and self._has_others()

    @property
    def runs_only_pressing(self) -> bool:
        """Whether the others' searches stand still too. Not if they hold what the pressing need."""
        return (
            self.is_giving_way
            and any(slot in self._slots for slot in self._pressing)
            and not any(job.slot.lane.is_pressing for job in self._waiting_jobs)
        )

    @property
    def pauses_callers(self) -> bool:
        """Whether the others' callers stand still too. Not if pressing work waits for room."""
        return (
            self.is_giving_way
            and self._pressing <= self._slots.keys()
            and not any(job.slot.lane.is_pressing for job in self._waiting_jobs)
        )

    def count_steps(self, count: int) -> None:
        """After each turn of the loop in which searches could step."""
        if self.is_giving_way:
            self._credit -= max(count, 1)
        else:
            self._credit = min(self._credit + count, MOST_CREDIT)

    def queue_slot(self, slot: Slot) -> None:
        budget = self._budget
        row_bytes = budget.search_bytes(1, budget.max_positions)
        widest = min(budget.max_rows, (budget.cache_bytes - budget.slot_bytes) // row_bytes)
        if slot.max_width > widest:
            raise DeviceError(
                f"a search {slot.max_width} wide does not fit in memory beside the model; "
                f"lower beam_size and best_of to {widest}"
            )
        priority = slot.priority
        if slot.lane.is_pressing:
            priority -= HEAD_START
            self._pressing.add(slot)
        slot.turn = next(self._arrivals) + priority * HANDICAP * budget.max_windows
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
            and self._may_open(self._waiting_slots[0], len(admitted))
            and self._has_room(self._waiting_slots[0], len(admitted))
        ):
            admitted.append(self._waiting_slots.pop(0))
            self._slots[admitted[-1]] = None
            self._free_bytes -= self._budget.slot_bytes
        return admitted

    def has_slot_to_admit(self) -> bool:
        return any(self._may_open(s, 0) and self._has_room(s, 0) for s in self._waiting_slots[:1])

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
        self._pressing.discard(slot)
        # Not under a clip, or a recording that is read slowly would wait anew for each window.
        if not (self._has_others() or self.n_clips or self._pressing):
            self._credit = MOST_CREDIT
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

    def _has_others(self) -> bool:
        return len(self._slots) + len(self._waiting_slots) > len(self._pressing)

    def _may_open(self, slot: Slot, just_admitted: int) -> bool:
        """Whether the first window in the queue leaves enough for pressing ones."""
        # One that is ahead of a pressing window has waited so long that it is overdue.
        if slot.lane.is_pressing or any(each not in self._slots for each in self._pressing):
            return True
        if self.is_giving_way:
            return False
        if slot.lane is not Lane.LONG or not self._slots:
            return True
        # Either the count or the memory may be what limits the batch.
        window_bytes = self._budget.slot_bytes + self._latest_job_bytes
        fitting = (self._free_bytes - just_admitted * self._latest_job_bytes) // window_bytes
        free = min(self.max_windows - len(self._slots), fitting)
        spare = math.ceil(SPARE_SHARE * len(self._slots)) if len(self._slots) > 2 else 0
        return free > spare and just_admitted < self._budget.short_pass_windows

    def _has_room(self, slot: Slot, just_admitted: int) -> bool:
        budget = self._budget
        if not self._slots:
            return True
        if budget.slow_start:
            rivals = self._slots.keys() & self._pressing if slot.lane.is_pressing else self._slots
            if len(rivals) > SLOW_START_GROWTH * self._searches_done:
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
