"""Transcripts against references. Rates are per cent, pooled over a set of recordings."""

import unicodedata
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

import jiwer
import numpy as np
from whisper.normalizers import BasicTextNormalizer, EnglishTextNormalizer

Scores = dict[str, float]
Result = Mapping[str, Any]  # ours or openai-whisper's
TimedWord = tuple[str, float, float]

_basic = BasicTextNormalizer()


def word_errors(references: Sequence[str], results: Sequence[Result], language: str) -> Scores:
    """The error rate ignores punctuation and capitals, so they are counted beside it."""
    normalise = EnglishTextNormalizer() if language == "en" else _basic
    texts = [result["text"] for result in results]
    errors = jiwer.process_words(list(map(normalise, references)), list(map(normalise, texts)))
    categories = [unicodedata.category(character) for text in texts for character in text]
    return {
        "WER": round(100 * errors.wer, 2),
        "substituted": errors.substitutions,
        "deleted": errors.deletions,
        "inserted": errors.insertions,
        "punctuation": sum(category.startswith("P") for category in categories),
        "capitals": categories.count("Lu"),
    }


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
