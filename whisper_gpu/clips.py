"""The values of `clip_timestamps`: openai-whisper's times, or faster-whisper's dicts."""

from collections.abc import Mapping
from typing import Any

from whisper_gpu.arguments import Kind, number, several

_TIME = number(0, 10**9)  # the bound keeps infinity out of values that become frame numbers


def _is_clip(given: Any) -> bool:
    edges: Any = [given.get("start"), given.get("end")] if isinstance(given, Mapping) else [None]
    return all(map(_TIME.accepts, edges)) and edges == sorted(edges)


def _is_list_of_clips(items: tuple[Any, ...]) -> bool:
    if any(map(_is_clip, items)):
        return all(map(_is_clip, items))
    return list(items) == sorted(items)


def _edges(items: tuple[Any, ...]) -> tuple[float, ...]:
    """Start, end, start and so on. Dicts may come in any order, and those that overlap are one."""
    if not any(map(_is_clip, items)):
        return () if items == (0,) else tuple(map(float, items))
    edges: list[float] = []
    for start, end in sorted((float(clip["start"]), float(clip["end"])) for clip in items):
        if edges and start < edges[-1]:
            edges[-1] = max(edges[-1], end)
        else:
            edges += start, end
    return tuple(edges)


_TIME_OR_CLIP = Kind(
    "",
    f'{_TIME.wanted}, or a list of dicts that each have a "start" and a later "end"',
    lambda given: _TIME.accepts(given) or _is_clip(given),
    from_text=float,
)
CLIPS = several(
    _TIME_OR_CLIP,
    "numbers separated by commas, in rising order, or only dicts",
    accepts=_is_list_of_clips,
    convert=_edges,
)
