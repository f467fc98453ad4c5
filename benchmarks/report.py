"""The results as Markdown tables."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from benchmarks.settings import OURS, Row

BASELINE = "graphed-torch"
Table = list[list[str]]  # the header first


def render(rows: Sequence[Row]) -> str:
    parts = []
    for section, (title, tabulate) in _SECTIONS.items():
        if figures := [row for row in rows if row["section"] == section and "error" not in row]:
            parts.append(f"### {title}\n\n{_markdown(tabulate(figures))}")
    if failures := [row for row in rows if "error" in row]:
        table = [["Section", "System", "Work", "Error"]]
        table += [[row["section"], row["system"], case_name(row), row["error"]] for row in failures]
        parts.append(f"### Failures\n\n{_markdown(table)}")
    return "\n\n".join(parts)


def case_name(row: Row) -> str:
    if "windows" not in row:
        return row.get("shape", "")
    windows = "1 window" if row["windows"] == 1 else f"{row['windows']} windows"
    return f"{row['shape']}, {windows}, {_search_name(row['beam'])}{_precision(row)}"


def times_by_case(rows: Iterable[Row]) -> dict[str, dict[str, float]]:
    """Milliseconds on the fixed work, by case and then by system."""
    cases: dict[str, dict[str, float]] = {}
    for row in rows:
        if row["section"] == "fixed" and "error" not in row:
            cases.setdefault(case_name(row), {})[row["system"]] = row["ms"]
    return cases


def seconds_by_work(rows: Iterable[Row]) -> dict[str, dict[str, float]]:
    """Seconds on the real work, by job and then by system."""
    jobs: dict[str, dict[str, float]] = {}
    for row in rows:
        if row["section"] == "real-work" and "error" not in row:
            jobs.setdefault(row["work"], {})[row["system"]] = row["seconds"]
    return jobs


def _real_work(rows: Sequence[Row]) -> Table:
    systems = list(dict.fromkeys(row["system"] for row in rows))
    table = [["Work", *systems, "Against faster-whisper"]]
    for work, times in seconds_by_work(rows).items():
        figures = [f"{times[system]:.2f}" if system in times else "" for system in systems]
        table.append([work, *figures, _ratio(times.get("faster-whisper"), times.get(OURS))])
    return table


def _fixed(rows: Sequence[Row]) -> Table:
    systems = list(dict.fromkeys(row["system"] for row in rows))
    errors: dict[str, list[str]] = {}
    for row in rows:
        if "logits_error" in row:
            errors.setdefault(case_name(row), []).append(f"{row['logits_error']:.1e}")
    table = [["Work", *systems, "Against the best peer", "Against graphed torch", "Logits error"]]
    for case, times in times_by_case(rows).items():
        peers = [ms for system, ms in times.items() if not system.startswith((OURS, BASELINE))]
        others = min(peers, default=None), times.get(BASELINE)
        figures = [f"{times[system]:.1f}" if system in times else "" for system in systems]
        ratios = [_ratio(other, times.get(OURS)) for other in others]
        table.append([case, *figures, *ratios, ", ".join(errors.get(case, []))])
    return table


def _speech(rows: Sequence[Row]) -> Table:
    def work(row: Row) -> str:
        return f"{Path(row['folder']).name}, {_search_name(row['beam_size'])}{_precision(row)}"

    ours = {work(r): r["seconds"] for r in rows if r["system"] == OURS and not r["word_timestamps"]}
    table = [["Work", "System", "Seconds", "Times ours", "Word error rate"]]
    for row in sorted(rows, key=work):
        system = row["system"] + (", word times" if row["word_timestamps"] else "")
        ratio = _ratio(row["seconds"], ours.get(work(row)))
        wer = f"{row['wer']:.2f}" if "wer" in row else ""
        table.append([work(row), system, f"{row['seconds']:.2f}", ratio, wer])
    return table


def _kernels(rows: Sequence[Row]) -> Table:
    table = [["Kernel", "System", "Shape", "Unit", "Ours", "torch", "Ratio"]]
    for row in rows:
        figures = [f"{row[system]:.0f}" for system in ("ours", "torch")]
        ratio = _ratio(row["ours"], row["torch"])
        table.append([row["name"], row["system"], str(row["shape"]), row["unit"], *figures, ratio])
    return table


def _memory(rows: Sequence[Row]) -> Table:
    table = [["Work", "System", "Cap", "Peak"]]
    for row in rows:
        table.append([case_name(row), row["system"], f"{row['cap_gb']}", f"{row['peak_gb']:.2f}"])
    return table


def _small_card(rows: Sequence[Row]) -> Table:
    table = [["Work", "System", "Card", "Seconds", "The batch shrank"]]
    for row in rows:
        card = f"{row['card_gb']} GB" + (", then filled" if row["filled"] else "")
        figures = f"{row['seconds']:.1f}", "yes" if row["shrank"] else "no"
        table.append([case_name(row), row["system"], card, *figures])
    return table


def _startup(rows: Sequence[Row]) -> Table:
    table = [["Kernel cache", "Command", "torch alone", "Difference"]]
    for row in rows:
        ours, bare = row["seconds"], row["baseline_seconds"]
        table.append([row["cache"], *(f"{seconds:.1f}" for seconds in (ours, bare, ours - bare))])
    return table


def _search_name(beam: int) -> str:
    return "greedy" if beam == 1 else f"beam {beam}"


def _precision(row: Row) -> str:
    """Named only when it is not a device's default."""
    return f", {row['compute_type']}" if row.get("compute_type") in ("int8", "bfloat16") else ""


def _ratio(numerator: float | None, denominator: float | None) -> str:
    return f"{numerator / denominator:.2f}x" if numerator and denominator else ""


def _markdown(table: Table) -> str:
    cells = [[cell.replace("|", "\\|") for cell in line] for line in table]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [cells[0], ["-" * width for width in widths], *cells[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


_SECTIONS: dict[str, tuple[str, Callable[[Sequence[Row]], Table]]] = {
    "real-work": ("Real work, in seconds", _real_work),
    "fixed": ("Fixed work, in milliseconds", _fixed),
    "speech": ("Real speech, from paths to text", _speech),
    "kernels": ("Kernels", _kernels),
    "memory": ("Memory, in GB", _memory),
    "small-card": ("Small cards", _small_card),
    "startup": ("Start-up, in seconds", _startup),
}
