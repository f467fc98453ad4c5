"""The README's chart: a panel of bars for each job of the real work and of the fixed work."""

from collections.abc import Iterator, Sequence
from html import escape

from benchmarks.report import seconds_by_work, times_by_case
from benchmarks.settings import OURS, Row

# Pixels.
_MARGIN, _TITLE, _LINE = 16, 34, 19
_LABEL, _BAR, _PANEL = 104, 220, 400
_COLUMNS = 2


def render(rows: Sequence[Row], hardware: str) -> str:
    cases = [
        *(
            (work, times, "{:.1f} s")
            for work, times in seconds_by_work(rows).items()
            if len(times) > 1
        ),
        *(
            (f"Random weights: {case}", times, "{:,.0f} ms")
            for case, times in times_by_case(rows).items()
        ),
    ]
    title = f"Times on {hardware}. Shorter is faster."
    shapes, top = [_text(_MARGIN, _MARGIN + 12, title, 'font-size="14"')], _MARGIN + _TITLE
    for start in range(0, len(cases), _COLUMNS):
        panels = cases[start : start + _COLUMNS]
        for column, panel in enumerate(panels):
            shapes += _panel(*panel, _MARGIN + column * _PANEL, top)
        top += _LINE * (2 + max(len(times) for _, times, _ in panels))
    width = 2 * _MARGIN + _COLUMNS * _PANEL
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{top}" '
            f'viewBox="0 0 {width} {top}" font-family="sans-serif" font-size="12" fill="#1f2328">',
            f"<title>{escape(title)}</title>",
            '<rect width="100%" height="100%" rx="6" fill="#fff"/>',  # legible on dark pages too
            *shapes,
            "</svg>\n",
        ]
    )


def _panel(case: str, times: dict[str, float], label: str, left: int, top: int) -> Iterator[str]:
    bold = 'font-weight="bold"'
    yield _text(left, top + 10, case, bold)
    for line, (system, time) in enumerate(sorted(times.items(), key=lambda item: item[1]), 1):
        y, length = top + line * _LINE, max(1, round(_BAR * time / max(times.values())))
        style, colour = (bold, "#1a7f37") if system == OURS else ("", "#afb8c1")
        yield _text(left, y + 10, system, style)
        yield f'<rect x="{left + _LABEL}" y="{y}" width="{length}" height="13" fill="{colour}"/>'
        yield _text(left + _LABEL + length + 5, y + 10, label.format(time), style)


def _text(x: int, y: int, content: str, style: str) -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(content)}</text>'
