"""How a filter slides over an image."""

import operator
from collections.abc import Sequence
from typing import Literal, NamedTuple

PerAxis = int | Sequence[int]
Padding = int | Sequence[int | Sequence[int]] | Literal["same", "valid"]


class Slide(NamedTuple):
    """Along one axis."""

    taps: int
    stride: int
    dilation: int
    before: int  # padding
    after: int

    @property
    def reach(self) -> int:
        """From the first tap to the last, both included."""
        return (self.taps - 1) * self.dilation + 1


class SlidingWindow(NamedTuple):
    """Each has an entry for each of the image's axes."""

    slides: tuple[Slide, ...]
    sizes: tuple[int, ...]  # of the image
    positions: tuple[int, ...]  # that the filter takes

    @property
    def taps(self) -> tuple[int, ...]:
        return tuple(slide.taps for slide in self.slides)


def window_over(
    sizes: Sequence[int], kernel_size: PerAxis, stride: PerAxis, padding: Padding, dilation: PerAxis
) -> SlidingWindow:
    n_axes = len(sizes)
    slides, positions = [], []
    for size, taps, step, gap, sides in zip(
        sizes,
        integers("kernel_size", kernel_size, n_axes, least=1),
        integers("stride", stride, n_axes, least=1),
        integers("dilation", dilation, n_axes, least=1),
        _each("padding", padding, n_axes),
        strict=True,
    ):
        slide = Slide(taps, step, gap, 0, 0)
        if sides == "same":
            total = max(slide.reach - 1 - (size - 1) % step, 0)
            sides = (total // 2, total - total // 2)
        before, after = integers("padding", 0 if sides == "valid" else sides, 2, least=0)
        room = before + size + after - slide.reach
        if size < 1 or room < 0:
            raise ValueError(
                f"a kernel of size {kernel_size} with dilation {dilation} does not fit "
                f"an image of shape {tuple(sizes)} with padding {padding!r}"
            )
        slides.append(slide._replace(before=before, after=after))
        positions.append(room // step + 1)
    return SlidingWindow(tuple(slides), tuple(sizes), tuple(positions))


def integers(name: str, value: object, count: int, least: int) -> tuple[int, ...]:
    try:
        numbers = tuple(map(operator.index, _each(name, value, count)))  # type: ignore[arg-type]
    except TypeError:
        raise TypeError(f"{name} is {value!r}, but must be made of integers") from None
    if any(number < least for number in numbers):
        raise ValueError(f"{name} is {value!r}, but must be at least {least}")
    return numbers


def _each(name: str, value: object, count: int) -> Sequence[object]:
    if isinstance(value, str) or not isinstance(value, Sequence):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"{name} is {value!r}, but must be a number or a sequence of {count}")
    return value
