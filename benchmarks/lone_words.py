"""What becomes of a word that stands alone: python -m benchmarks.lone_words FOLDER

Each word of the folder's words.tsv that lasts a quarter of a second is cut out, with as much
silence on each side. With `vad_filter=False` nothing is taken for a sound, which shows the cost.
"""

import argparse
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from whisper.normalizers import EnglishTextNormalizer

import whisper_gpu
from benchmarks.tables import read_table
from whisper_gpu.audio import SAMPLE_RATE

_QUARTER_SECOND = SAMPLE_RATE // 4
_normalise = EnglishTextNormalizer()


def cut_words(folder: Path) -> list[tuple[str, np.ndarray]]:
    load = functools.cache(whisper_gpu.load_audio)
    words = []
    for row in read_table(folder / "words.tsv"):
        start, end = (round(float(row[edge]) * SAMPLE_RATE) for edge in ("start", "end"))
        if end - start >= _QUARTER_SECOND and (word := _normalise(row["word"])):
            words.append((word, np.pad(load(folder / row["file"])[start:end], _QUARTER_SECOND)))
    return words


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="English recordings, with words.tsv")
    parser.add_argument("--model", default="tiny")
    args = parser.parse_args(arguments)

    words, clips = zip(*cut_words(args.folder), strict=True)
    with whisper_gpu.load_model(args.model) as model:
        for vad_filter in (True, False):
            outcomes = model.transcribe_many(
                clips, ordered=True, language="en", vad_filter=vad_filter
            )
            texts = [outcome.result.text if outcome.result else "" for outcome in outcomes]
            n_right = sum(_normalise(text) == word for text, word in zip(texts, words, strict=True))
            print(
                f"vad_filter={vad_filter}: of {len(words)} words, "
                f"{sum(bool(text.strip()) for text in texts)} give text and {n_right} are right"
            )


if __name__ == "__main__":
    main()
