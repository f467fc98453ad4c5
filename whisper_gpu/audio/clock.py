"""Keeps decoded frames on the player's clock, through late starts, holes and damage."""

from whisper_gpu.audio.mixer import Mixer

# A jump in the packets' times between these, in seconds, is silence. A shorter one is jitter, and
# a longer one is a clock that was reset.
_MIN_GAP, _MAX_GAP = 0.2, 3600.0
_MIN_GAP_IN_DAMAGE = 0.04


class Clock:
    def __init__(self, mixer: Mixer, start: float, length: float | None) -> None:
        """`start` is the file's first time, and `length` what it declares, in seconds."""
        self.silence = 0.0  # seconds put in so far
        self._mixer, self._min_gap = mixer, _MIN_GAP
        self._time = start  # in the file, at which the next frame is due
        self._latest = start + length + 1 if length else float("inf")
        self._origin = mixer.position  # of this file, in the recording
        self._sound = 0.0  # seconds decoded
        self._damage: float | None = None  # seconds thought lost since the last frame

    def expect_damage(self) -> None:
        self._min_gap = _MIN_GAP_IN_DAMAGE

    def lose(self, seconds: float) -> None:
        self._damage = (self._damage or 0.0) + seconds

    def tick(self, time: float | None, seconds: float) -> None:
        """Account for a frame. Without a time, it follows whatever was lost."""
        gap = (self._damage or 0.0) if time is None else time - self._time
        if self._damage is not None or abs(gap) > self._min_gap:
            self._jump(gap)
        self._time += seconds
        self._sound += seconds

    def finish(self) -> None:
        if self._damage is not None:
            self._mixer.damage.add(self._position, self._damage)

    @property
    def _position(self) -> float:
        return self._origin + self._sound + self.silence

    def _jump(self, gap: float) -> None:
        self._time += gap
        if gap > _MAX_GAP or (gap > _MIN_GAP and self._time > self._latest):
            self._mixer.warn("the file's clock makes a wild jump, which was ignored")
            gap = 0.0
        gap = max(gap, 0.0)
        if self._damage is not None:
            self._mixer.damage.add(self._position, gap)
        elif gap and self._sound:  # a late start is not a loss
            self._mixer.holes.add(self._position, gap)
        self.silence += gap
        self._damage = None
