"""Transcripts against references. Rates are per cent, pooled over a set of recordings."""

import re
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, chain, groupby
from typing import Any

import jiwer
import numpy as np
from whisper.normalizers import BasicTextNormalizer, EnglishTextNormalizer

from whisper_gpu.text.scripts import UNSPACED_LANGUAGES
from whisper_gpu.text.sentences import CLAUSE_MARKS, SENTENCE_MARKS

Scores = dict[str, float]
Result = Mapping[str, Any]  # ours or a peer's, in the form of openai-whisper's
TimedWord = tuple[str, float, float]

_basic, _english = BasicTextNormalizer(), EnglishTextNormalizer()
_MARK = f"[{''.join(SENTENCE_MARKS + CLAUSE_MARKS)}]"
_LONG_RUN = 50  # words without a mark, which few written sentences reach


def word_errors(references: Sequence[str], results: Sequence[Result], language: str) -> Scores:
    """In a language that is written without spaces, each character counts as a word."""
    expected = [_words(text, language) for text in references]
    errors = jiwer.process_words(expected, [_words(r["text"], language) for r in results])
    return {
        "WER": round(100 * errors.wer, 2),
        "substituted": errors.substitutions,
        "deleted": errors.deletions,
        "inserted": errors.insertions,
    }


def reader_errors(references: Sequence[str], results: Sequence[Result], language: str) -> Scores:
    """The error rate, and what it hides: text without punctuation, and faults between windows."""
    seams = [_seam_errors(*pair, language) for pair in zip(references, results, strict=True)]
    runs = [n for result in results for n in _unpunctuated_runs(result["text"], language)]
    return word_errors(references, results, language) | {
        "unpunctuated": round(100 * sum(n for n in runs if n >= _LONG_RUN) / max(sum(runs), 1), 1),
        "doubled at seams": sum(doubled for doubled, _ in seams),
        "lost at seams": sum(lost for _, lost in seams),
    }


def invented_text(results: Sequence[Result]) -> Scores:
    """For sounds that hold no speech."""
    return {"sounds": len(results), "gave text": sum(bool(r["text"].strip()) for r in results)}


def _words(text: str, language: str) -> str:
    """The normalised words, with a space between each two."""
    words = (_english if language == "en" else _basic)(text).split()
    return " ".join("".join(words) if language in UNSPACED_LANGUAGES else words)


def _unpunctuated_runs(text: str, language: str) -> list[int]:
    """The number of words from each mark to the next."""
    if language in UNSPACED_LANGUAGES:
        return [sum(map(str.isalnum, run)) for run in re.split(_MARK, text)]
    return [len(run.split()) for run in re.split(rf"{_MARK}\W*(?:\s|$)", text)]


def _seam_errors(reference: str, result: Result, language: str) -> tuple[int, int]:
    """The words doubled and the words lost where one window's text meets the next one's.

    Words are doubled if they stand on both sides of the seam and the reference has them once.
    """
    groups = groupby(result["segments"], lambda segment: segment["seek"])
    windows = [_words("".join(s["text"] for s in group), language).split() for _, group in groups]
    heard, seams = list(chain(*windows)), set(accumulate(map(len, windows[:-1])))
    doubled = lost = 0
    for edit in jiwer.process_words(_words(reference, language), " ".join(heard)).alignments[0]:
        first, stop = edit.hyp_start_idx, edit.hyp_end_idx
        if edit.type == "delete" and first in seams:
            lost += edit.ref_end_idx - edit.ref_start_idx
        elif edit.type == "insert":
            doubled += max(
                (
                    n
                    for seam in seams & set(range(first, stop + 1))
                    for n in range(1, stop - first + 1)
                    if heard[seam - n : seam] == heard[seam : seam + n]
                ),
                default=0,
            )
    return doubled, lost


def language_errors(
    references: Sequence[str], languages: Sequence[str], results: Sequence[Result]
) -> Scores:
    """Characters are compared without spaces, which some scripts do not use."""
    expected = ["".join(_basic(text).split()) for text in references]
    heard = ["".join(_basic(result["text"]).split()) for result in results]
    pairs = zip(results, languages, strict=True)
    return {
        "clips": len(results),
        "detected": sum(result["language"] == language for result, language in pairs),
        "CER": round(100 * jiwer.cer(expected, heard), 2),
    }


def boundary_errors(references: Sequence[list[TimedWord]], results: Sequence[Result]) -> Scores:
    """How far starts and ends lie from the reference, over the words that were heard right."""
    errors = []
    for expected, result in zip(references, results, strict=True):
        heard = [(w["word"], w["start"], w["end"]) for s in result["segments"] for w in s["words"]]
        spellings = ([_basic(word).strip() for word, _, _ in words] for words in (expected, heard))
        matcher = SequenceMatcher(None, next(spellings), next(spellings), autojunk=False)
        for first, other, size in matcher.get_matching_blocks():
            errors += [
                np.subtract(expected[first + i][1:], heard[other + i][1:]) for i in range(size)
            ]
    milliseconds = 1000 * np.abs(errors)
    return {
        "words": len(errors),
        "mean ms": round(float(milliseconds.mean()), 1),
        "median ms": round(float(np.median(milliseconds)), 1),
    }
