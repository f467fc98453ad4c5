"""Keeps decoded frames on the player's clock, through late starts, holes and damage.

A frame is late by how far its time stamp lies beyond the end of the sound before it. Lateness that
lasts is a hole, and becomes silence. Lateness that the next frames make up is jitter, as when a
recorder stamps packets on their arrival over a network.
"""

import itertools
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from whisper_gpu.audio.frames import Frame
from whisper_gpu.audio.mixer import Mixer

# All of these are in seconds.
_MIN_GAP = 0.2  # less lateness than this would not show in subtitles
_ROUNDING = 0.04  # by which the stamps of a sound file are off; in damage, any more is a gap
_MAX_GAP = 3600.0  # a longer step forward is a clock that was reset
_MAX_STEP_BACK = 1.0  # and so is a longer step back
_SETTLED = 5.0  # of sound in which lateness has not shrunk, after which it is taken to last
_MAX_LOOK_AHEAD = 60.0  # of sound, held in memory while lateness keeps shrinking

# Holes cost a file no bytes, so they are believed only in proportion to its sound. A short file
# may hold one long hole, and a long one may be the track of someone who seldom speaks.
_SILENCE_A_SECOND_AT_FIRST = 1000  # up to `_MAX_GAP` in all
_SILENCE_A_SECOND = 20


class Timed(NamedTuple):
    frame: Frame
    seconds: float
    time: float | None  # its stamp; None if it can only be taken to follow the frame before it
    lost: float | None  # if there is damage just before it, the seconds that its bytes would last
    picture: float  # seconds of video that the file has held so far


class _Outlook(NamedTuple):
    """What the frames after a late one show."""

    lasting: float  # the lateness that they never make up
    most: float  # the most that any of them is late
    sound: float  # seconds of them
    picture: float


class Clock:
    def __init__(self, mixer: Mixer, start: float, length: float | None) -> None:
        """`start` is the file's first time, and `length` what it declares, in seconds."""
        self.has_jumped = False  # wildly, so that the length that the file declares means nothing
        self.jitter = 0.0  # the most lateness that has been made up, in seconds
        self._mixer, self._min_gap = mixer, _MIN_GAP
        self._due = self._previous = start  # the next frame's stamp if on time, and the last stamp
        self._latest = start + length + 1 if length else float("inf")
        self._origin = mixer.position  # of this file, in the recording
        self._sound = self._silence = 0.0  # seconds decoded, and seconds put in
        self._ahead: deque[Timed] = deque()  # frames that were decoded early, to judge a late one

    @property
    def position(self) -> float:
        """Seconds into the recording."""
        return self._origin + self._sound + self._silence

    def expect_damage(self) -> None:
        self._min_gap = _ROUNDING

    def place(self, frames: Iterator[Timed]) -> Iterator[tuple[float, Frame]]:
        """Each frame, with the seconds of silence that come before it in all."""
        while timed := self._ahead.popleft() if self._ahead else next(frames, None):
            gap = self._gap_before(timed, frames)
            if timed.lost is not None:
                self._mixer.damage.add(self.position, gap)
            elif gap and self._sound:  # a late start is not a loss
                self._mixer.holes.add(self.position, gap)
            self._silence += gap
            self._sound += timed.seconds
            self._due += gap + timed.seconds
            self._mixer.sound += timed.seconds
            yield self._silence, timed.frame

    def _gap_before(self, timed: Timed, frames: Iterator[Timed]) -> float:
        if timed.time is None:
            return timed.lost or 0.0
        late, step = timed.time - self._due, timed.time - self._previous
        self._previous = timed.time
        min_gap = self._min_gap if timed.lost is None else 0.0
        if late > _MAX_GAP or (late > _MIN_GAP and timed.time > self._latest):
            return self._ignore(late)
        if late <= min_gap:
            if step < -_MAX_STEP_BACK and not self._comes_back(timed, frames):
                self._due = timed.time
            return 0.0

        outlook = self._look_ahead(timed, late, min_gap, frames)
        if outlook.lasting <= min_gap:
            self.jitter = max(self.jitter, late)
            return 0.0
        sound = self._mixer.sound + outlook.sound
        allowed = min(_SILENCE_A_SECOND_AT_FIRST * sound, _MAX_GAP) + _SILENCE_A_SECOND * sound
        # Holes that were ignored count too, so that the last of many is not believed alone.
        is_believable = self._mixer.claimed_silence + outlook.most <= allowed + outlook.picture
        self._mixer.claimed_silence += outlook.lasting
        return outlook.lasting if is_believable else self._ignore(outlook.lasting)

    def _ignore(self, gap: float) -> float:
        self._mixer.warn("the file's clock makes a wild jump, which was ignored")
        self._due += gap
        self.has_jumped = True
        return 0.0

    def _look_ahead(
        self, timed: Timed, late: float, min_gap: float, frames: Iterator[Timed]
    ) -> _Outlook:
        lasting = most = before = late
        sound = shrank_at = 0.0
        last = timed
        for sound, late, last in self._following(timed, frames):  # noqa: B007
            if late - before > _MAX_GAP or late < min(before - _MAX_STEP_BACK, -_MIN_GAP):
                break  # the clock is reset here, so what follows says nothing of this gap
            before, most = late, max(most, late)
            if late < lasting - _ROUNDING:
                lasting, shrank_at = late, sound
            if lasting <= min_gap or sound > min(shrank_at + _SETTLED, _MAX_LOOK_AHEAD):
                break
        else:  # the file ends before it can make up what it has made up before
            lasting = lasting if lasting > self.jitter else 0.0
        return _Outlook(lasting, most, sound + last.seconds, last.picture)

    def _comes_back(self, timed: Timed, frames: Iterator[Timed]) -> bool:
        """Whether a step back is only a few wrong stamps, after which the old clock goes on."""
        soon = itertools.takewhile(lambda at: at[0] <= _SETTLED, self._following(timed, frames))
        return any(abs(late) <= _MIN_GAP for _, late, _ in soon)

    def _following(
        self, timed: Timed, frames: Iterator[Timed]
    ) -> Iterator[tuple[float, float, Timed]]:
        """Each stamped frame after this one: the seconds of sound up to it, and how late it is."""
        sound = 0.0
        for index in itertools.count():
            sound += timed.seconds
            if index == len(self._ahead):
                self._ahead.extend(itertools.islice(frames, 1))
            if index == len(self._ahead) or sound > 2 * _MAX_LOOK_AHEAD:
                return
            timed = self._ahead[index]
            if timed.time is not None:
                yield sound, timed.time - self._due - sound, timed
