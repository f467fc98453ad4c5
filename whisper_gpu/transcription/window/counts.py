"""What happened to a recording, for the debug log and the accuracy benchmark."""

import logging
from collections import Counter
from dataclasses import dataclass, field

from .faults import Fault


@dataclass
class Counts:
    """Each decoding is the first of a window, or else a retry."""

    windows: int = 0  # as first cut; a part that is retried in a window of its own adds none
    decodings: int = 0
    retries: Counter[str] = field(default_factory=Counter)  # by cause

    def add_retry(self, faults: Fault) -> None:
        self.retries[str(next(iter(faults)).name).lower().replace("_", " ")] += 1

    def figures(self) -> dict[str, int]:
        retries = {f"retries ({cause})": n for cause, n in self.retries.most_common()}
        return {"windows": self.windows, "decodings": self.decodings, **retries}

    def log(self, name: str) -> None:
        """At debug level. The record has this object as its `counts`."""
        summary = ", ".join(f"{label} {n}" for label, n in self.figures().items())
        logging.getLogger("whisper_gpu").debug("%s: %s", name, summary, extra={"counts": self})
