from dataclasses import replace
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from whisper_gpu.engine.budget import Budget
from whisper_gpu.engine.lanes import Lane
from whisper_gpu.engine.requests import Decode, Slot
from whisper_gpu.engine.scheduler import MOST_CREDIT, Scheduler
from whisper_gpu.errors import DeviceError
from whisper_gpu.search.request import Search


def budget(cache_bytes=10**6, max_windows=4):
    return Budget(
        cache_bytes=cache_bytes,
        least_bytes=0,
        slot_bytes=1500,
        position_bytes=1,
        row_scratch_bytes=10,
        max_positions=448,
        max_windows=max_windows,
        max_rows=max(5 * max_windows, 32),
        encoder_windows=2,
        scratch_bytes=0,
    )


def slot(max_width=5, priority=0, lane=Lane.BATCH):
    return Slot(reply=Mock(), audio=Mock(), max_width=max_width, priority=priority, lane=lane)


def job(slot, width, positions=448):
    return Decode(
        reply=Mock(), slot=slot, search=Search(prompt=(0,), width=width), positions=positions
    )


def test_a_slow_start_grows_as_searches_end():
    scheduler = Scheduler(replace(budget(max_windows=16), encoder_windows=16, slow_start=True))
    for _ in range(9):
        scheduler.queue_slot(slot())
    [first] = scheduler.admit_slots()
    assert scheduler.admit_slots() == []
    scheduler.queue_job(job(first, 1))
    scheduler.release_job(*scheduler.admit_jobs())
    scheduler.release_slot(first)
    assert len(scheduler.admit_slots()) == 4


def test_lower_priorities_go_first_and_ties_in_order():
    scheduler, slots = Scheduler(budget()), [slot(priority=value) for value in (1, 0, 1, 0)]
    for each in slots:
        scheduler.queue_slot(each)
    assert scheduler.admit_slots() + scheduler.admit_slots() == [slots[i] for i in (1, 3, 0, 2)]


def test_a_stream_of_urgent_windows_does_not_starve_another():
    scheduler, patient = Scheduler(budget(max_windows=1)), slot(priority=1)
    scheduler.queue_slot(patient)
    served = []
    for _ in range(8):
        scheduler.queue_slot(slot())
        served += scheduler.admit_slots()
        scheduler.release_slot(served[-1])
    assert 0 < served.index(patient) <= 4


def test_the_batch_grows_back_after_an_eviction():
    scheduler, only, limits = Scheduler(budget(max_windows=8)), slot(), []
    scheduler.queue_slot(only)
    scheduler.admit_slots()
    scheduler.evict()
    for _ in range(5):
        limits.append(scheduler.max_windows)
        scheduler.release_slot(*scheduler.admit_slots())
        scheduler.queue_slot(slot())
    assert limits == [1, 2, 4, 8, 8]


def test_a_retry_gets_rows_before_a_new_window_gets_a_slot():
    scheduler, first, second = Scheduler(budget()), slot(), slot()
    scheduler.queue_slot(first)
    scheduler.admit_slots()
    scheduler.queue_slot(second)
    scheduler.queue_job(retry := job(first, 5))
    assert scheduler.admit_slots() == []
    assert scheduler.admit_jobs() == [retry]
    assert scheduler.admit_slots() == [second]


def test_a_search_that_can_never_fit_is_refused():
    with pytest.raises(DeviceError, match="lower beam_size"):
        Scheduler(budget(cache_bytes=5000)).queue_slot(slot(max_width=20))


@given(st.lists(st.integers(1, 32), min_size=1, max_size=20), st.integers(0, 20000), st.randoms())
def test_every_window_finishes_within_the_budget(widths, spare, random):
    limits = budget(cache_bytes=1500 + max(widths) * 458 + spare, max_windows=8)
    scheduler, open_slots, running, finished = Scheduler(limits), set(), [], 0
    for width in widths:
        scheduler.queue_slot(slot(width, lane=random.choice([Lane.BATCH, Lane.LONG])))
    while finished < len(widths):
        for each in scheduler.admit_slots():
            open_slots.add(each)
            scheduler.queue_job(job(each, 1, positions=64))
        running += scheduler.admit_jobs()
        rows = [row for each in running for row in each.rows]
        used = sum(limits.search_bytes(each.search.width, each.positions) for each in running)
        assert len(set(rows)) == len(rows) and 0 not in rows
        assert used + len(open_slots) * limits.slot_bytes <= limits.cache_bytes

        ended = running.pop(random.randrange(len(running)))  # raises if nothing can run
        scheduler.release_job(ended)
        if ended.positions == 64:
            scheduler.queue_job(job(ended.slot, ended.slot.max_width))
        else:
            scheduler.release_slot(ended.slot)
            open_slots.remove(ended.slot)
            finished += 1


def filled(max_windows=8):
    """A scheduler with as many windows of long recordings open as it admits, and more waiting."""
    scheduler = Scheduler(budget(max_windows=max_windows))
    for _ in range(2 * max_windows):
        scheduler.queue_slot(slot(priority=-1, lane=Lane.LONG))
    while scheduler.admit_slots():
        pass
    return scheduler


@pytest.mark.parametrize("lane", [Lane.CLIP, Lane.LIVE])
def test_long_recordings_leave_a_slot_and_stand_still_for_pressing_work(lane):
    scheduler, pressing = filled(), slot(priority=1, lane=lane)
    assert len(scheduler.open_slots()) == 7 and not scheduler.runs_only_pressing
    scheduler.queue_slot(pressing)
    assert scheduler.admit_slots() == [pressing] and scheduler.runs_only_pressing
    for each in scheduler.open_slots()[:3]:
        scheduler.release_slot(each)
    assert scheduler.admit_slots() == []
    scheduler.release_slot(pressing)
    assert scheduler.admit_slots() and not scheduler.runs_only_pressing


def test_others_go_on_if_they_hold_the_rows_that_a_clip_needs():
    scheduler, clip = filled(), slot(lane=Lane.CLIP)
    scheduler.queue_job(job(scheduler.open_slots()[0], 38))
    scheduler.admit_jobs()
    scheduler.queue_slot(clip)
    scheduler.admit_slots()
    scheduler.queue_job(job(clip, 5))
    assert scheduler.admit_jobs() == [] and not scheduler.runs_only_pressing


def test_endless_pressing_work_leaves_others_half_of_the_steps():
    scheduler, shared = filled(), []
    scheduler.queue_slot(slot(lane=Lane.LIVE))
    scheduler.admit_slots()
    for _ in range(MOST_CREDIT + 100):
        shared.append(not scheduler.runs_only_pressing)
        scheduler.count_steps(1)
    assert not any(shared[:MOST_CREDIT]) and sum(shared) == 50


def test_endless_clips_do_not_keep_a_long_recording_from_a_slot():
    scheduler, long = Scheduler(budget(max_windows=1)), slot(priority=1, lane=Lane.LONG)
    scheduler.queue_slot(long)
    served = []
    for _ in range(20):
        scheduler.queue_slot(slot(lane=Lane.CLIP))
        served += scheduler.admit_slots()
        scheduler.release_slot(served[-1])
    assert long in served


@pytest.mark.parametrize(("lane", "in_a_pass"), [(Lane.LONG, 3), (Lane.BATCH, 16)])
def test_only_served_recordings_are_encoded_in_short_passes(lane, in_a_pass):
    limits = replace(budget(max_windows=16), encoder_windows=16, short_pass_windows=3)
    scheduler = Scheduler(limits)
    for _ in range(16):
        scheduler.queue_slot(slot(lane=lane))
    assert len(scheduler.admit_slots()) == in_a_pass


def test_callers_pause_for_a_clip_unless_it_needs_their_room():
    scheduler = Scheduler(budget(max_windows=2))
    others, clip = [slot(), slot()], slot(lane=Lane.CLIP)
    for each in others:
        scheduler.queue_slot(each)
    assert scheduler.admit_slots() == others and not scheduler.pauses_callers
    scheduler.n_clips = 1
    assert scheduler.pauses_callers
    scheduler.queue_slot(clip)
    assert not scheduler.admit_slots() and not scheduler.pauses_callers
    scheduler.release_slot(others[0])
    assert scheduler.admit_slots() == [clip] and scheduler.pauses_callers
    scheduler.count_steps(MOST_CREDIT)
    assert not scheduler.pauses_callers


@pytest.mark.parametrize(("n_clips", "waits_again"), [(1, False), (0, True)])
def test_credit_is_renewed_only_once_the_clips_have_left(n_clips, waits_again):
    scheduler, first = Scheduler(budget(max_windows=2)), slot(lane=Lane.LONG)
    scheduler.n_clips = 1
    scheduler.queue_slot(first)
    scheduler.count_steps(MOST_CREDIT)
    assert scheduler.admit_slots() == [first]
    scheduler.n_clips = n_clips
    scheduler.release_slot(first)
    scheduler.n_clips = 1
    scheduler.queue_slot(slot(lane=Lane.LONG))
    assert scheduler.is_giving_way == waits_again
