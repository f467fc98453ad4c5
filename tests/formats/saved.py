"""Saved transcripts, and what `whisper-gpu convert` makes of them."""

import json
from pathlib import Path
from typing import NamedTuple

import srt

VERSION_1 = Path(__file__).parent / "version_1"


class Converted(NamedTuple):
    status: int
    said: str  # on stderr
    cues: list  # (start, end, text) in seconds, with each cue's lines joined

    @property
    def text(self):
        return " ".join(text for *_, text in self.cues)


def reading():
    return json.loads((VERSION_1 / "reading.json").read_bytes())


def cues_of(path):
    return [
        (cue.start.total_seconds(), cue.end.total_seconds(), cue.content.replace("\n", " "))
        for cue in srt.parse(path.read_text("utf-8"))
    ]


def segment(text, starts):
    words = [
        {"word": f" {word}", "start": start, "end": start + 0.4, "probability": 1}
        for word, start in zip(text.split(), starts, strict=True)
    ]
    return {"start": starts[0], "end": starts[-1] + 0.4, "text": f" {text}", "words": words}


def whole(*segments, **more):
    text = "".join(segment["text"] for segment in segments)
    return {"text": text, "segments": list(segments), "language": "en", **more}
