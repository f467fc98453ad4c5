"""What a list of terms does to errors and time: python -m benchmarks.terms FOLDER

The list holds the rare words of the folder's references, and is filled up with rare words that
nobody says there. A word is rare if Whisper's vocabulary has no token for it, capitalised or not.
"""

import argparse
import random
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

import jiwer
from whisper.normalizers import EnglishTextNormalizer

import whisper_gpu
from benchmarks.tables import read_table
from whisper_gpu.model.checkpoints import open_checkpoint
from whisper_gpu.tokenizer import Tokenizer

_normalise = EnglishTextNormalizer()


def rare_words(tokenizer: Tokenizer, texts: Sequence[str]) -> list[str]:
    words = sorted({word for text in texts for word in _normalise(text).split() if word.isalpha()})
    return [
        word
        for word in words
        if all(len(tokenizer.encode(f" {form}")) > 1 for form in (word, word.capitalize()))
    ]


def errors(references: Sequence[str], texts: Sequence[str], terms: set[str]) -> tuple[int, int]:
    """Errors on the terms, and on the other words. An inserted term counts among the others."""
    compared = jiwer.process_words(list(map(_normalise, references)), list(map(_normalise, texts)))
    on_terms = sum(
        word in terms
        for words, chunks in zip(compared.references, compared.alignments, strict=True)
        for chunk in chunks
        if chunk.type != "equal"
        for word in words[chunk.ref_start_idx : chunk.ref_end_idx]
    )
    return on_terms, compared.substitutions + compared.deletions + compared.insertions - on_terms


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="English recordings, with refs.tsv")
    parser.add_argument("--others", type=Path, required=True, help="a text to take rare words from")
    parser.add_argument("--terms", type=int, nargs="+", default=[1000], help="sizes of the list")
    parser.add_argument("--model", default="tiny")
    parser.add_argument("--beam", type=int, default=5)
    parser.add_argument("--repeats", type=int, default=5, help="timed runs (default: 5)")
    args = parser.parse_args(arguments)

    rows = read_table(args.folder / "refs.tsv")
    references = [row["text"] for row in rows]
    recordings = [whisper_gpu.load_audio(args.folder / row["file"]) for row in rows]
    tokenizer = open_checkpoint(args.model).tokenizer
    spoken = rare_words(tokenizer, references)
    others = sorted(set(rare_words(tokenizer, [args.others.read_text("utf-8")])) - set(spoken))
    random.Random(0).shuffle(others)
    words = [word for text in references for word in _normalise(text).split()]
    n_rare = sum(map(set(spoken).__contains__, words))
    print(f"{len(spoken)} rare words are said {n_rare} times, among {len(words)} words")

    with whisper_gpu.load_model(args.model) as model:
        for size in (0, *args.terms):
            terms = spoken + others[: max(0, size - len(spoken))] if size else []
            seconds = []
            for _ in range(1 + args.repeats):  # the first captures the graphs
                start = time.perf_counter()
                outcomes = model.transcribe_many(
                    recordings, language="en", beam_size=args.beam, hotwords=terms
                )
                texts = [outcome.result.text if outcome.result else "" for outcome in outcomes]
                seconds.append(time.perf_counter() - start)
            on_terms, on_rest = errors(references, texts, set(spoken))
            print(
                f"{len(terms):5} terms: {on_terms} errors on rare words; {on_rest} on the rest, "
                f"or {100 * on_rest / (len(words) - n_rare):.2f}%; "
                f"{statistics.median(seconds[1:] or seconds):.3f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
