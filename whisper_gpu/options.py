"""Every setting that shapes a transcript.

An option is one field of `Options`. The argument of `transcribe()`, its check, the flag, its help
and the server's field all come from that field.
"""
# ruff: noqa: RUF009 (the calls that declare options return fields, with immutable defaults)

import dataclasses
import functools
import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from whisper_gpu.arguments import (
    SWITCH,
    TEXT,
    Kind,
    checked,
    choice,
    declared,
    number,
    section,
    several,
    whole,
)
from whisper_gpu.clips import CLIPS
from whisper_gpu.errors import OptionError
from whisper_gpu.languages import AUTO, checked_language, code_and_script
from whisper_gpu.search.request import MAX_WIDTH
from whisper_gpu.text.chinese import SCRIPTS
from whisper_gpu.text.pairs import Pair, checked_pairs
from whisper_gpu.text.terms import checked_terms
from whisper_gpu.voices import MOST_SPEAKERS, NAMES, SAMPLES, VoiceSample

Mode = Literal["parallel", "sequential"]
Task = Literal["transcribe", "translate"]
Prompt = str | tuple[int, ...]  # text, or token ids

MAX_PROMPT_LENGTH = 100_000  # characters or token ids; the model sees the last 223 tokens at most

_audio, _language = section("tracks and channels"), section("language and prompts")
_words, _speech = section("word times"), section("finding speech")
_search, _retry = section("search"), section("retrying a window")
_speakers = functools.partial(section("speakers"), routes=("upload",))
_python_only = section(None)

_SECONDS, _PROBABILITY = number(0, metavar="SECONDS"), number(0, 1, "P")
_SPEAKER_COUNT = whole(1, MOST_SPEAKERS)
_MARKS = dataclasses.replace(TEXT, metavar="MARKS")
_LANGUAGE = Kind("LANGUAGE", "a code or a name", TEXT.accepts, checked_language)
_PROMPT = Kind(
    "TEXT",
    "text or token ids",
    lambda given: isinstance(given, str | tuple),
    item=whole(0),
    keeps_text=True,
)
_HOTWORDS = Kind(
    "TERMS|FILE",
    "text, a list of terms or a file's path",
    convert=checked_terms,
    from_text=checked_terms,  # the command reads a file once, and passes on only what it holds
    item=TEXT,
    keeps_text=True,
)
_TEMPERATURES = Kind("T", "at least one number", bool, from_text=float, item=number(0, 100))
_REPLACE = Kind(
    "FILE",
    "a file's path, a dict or a list of pairs",
    lambda given: isinstance(given, os.PathLike | Iterable) and not isinstance(given, bytes),
    checked_pairs,
    from_text=checked_pairs,  # the command reads the file once, and passes on only what it holds
    keeps_text=True,
)


@dataclass(frozen=True, kw_only=True)
class VadOptions:
    """How voice activity becomes stretches of speech, under faster-whisper's names."""

    threshold: float = _speech(
        0.5,
        _PROBABILITY,
        "the probability at which speech starts",
        server="chunking_strategy[threshold]",
    )
    neg_threshold: float | None = _speech(
        None, _PROBABILITY, "and the one below which it ends (default: 0.15 lower)"
    )
    min_speech_duration_ms: float = _speech(0, number(0, 30_000, "MS"), "drop shorter speech")
    max_speech_duration_s: float = _speech(30, number(1, metavar="SECONDS"), "cut longer speech")
    min_silence_duration_ms: float = _speech(
        2000,
        number(0, 30_000, "MS"),
        "the shortest pause to skip",
        server="chunking_strategy[silence_duration_ms]",
    )
    speech_pad_ms: float = _speech(
        400,
        number(0, 10_000, "MS"),
        "audio kept around speech",
        server="chunking_strategy[prefix_padding_ms]",
    )

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> "VadOptions":
        vad = cls(**checked(declared(cls), given, "voice-activity setting"))
        if (low := vad.neg_threshold) is not None and low > vad.threshold:
            raise OptionError(
                f"neg_threshold cannot be {low}: give at most threshold, {vad.threshold}"
            )
        return vad


_VAD = Kind(
    "",
    f"a dict with any of {', '.join(declared(VadOptions))}",
    lambda given: isinstance(given, Mapping),
    VadOptions.parse,
)


@dataclass(frozen=True, kw_only=True)
class Options:
    """Checked settings. Build them with `Options.parse`."""

    audio_track: int | None = _audio(
        None,
        whole(0),
        "counted from 0 (default: the file's default)",
        server="audio_track",
        routes=("upload",),
    )
    split_channels: bool = _audio(False, SWITCH, "transcribe each channel by itself, and label it")
    max_duration: float | None = _audio(None, _SECONDS, "refuse longer recordings")

    task: Task = _language(
        "transcribe",
        choice("transcribe", "translate"),
        "keep the language (default), or translate into English",
        server="task",
        routes=("live",),
    )
    language: str | None = _language(
        None, _LANGUAGE, "a code or a name (default: auto, which detects it)", server="language"
    )
    allowed_languages: tuple[str, ...] = _language(
        (), several(_LANGUAGE), "detect only among these, as in en,de", server="languages[]"
    )
    multilingual: bool = _language(False, SWITCH, "detect the language of each stretch of speech")
    chinese_script: str | None = _language(
        None, choice(*SCRIPTS), "write Chinese in this (default: as a language like zh-TW asks)"
    )
    replace: tuple[Pair, ...] = _language(
        (), _REPLACE, "spellings to change, with a line of old => new for each"
    )
    initial_prompt: Prompt | None = _language(
        None, _PROMPT, "text to continue from: sets spelling and style", server="prompt"
    )
    carry_initial_prompt: bool = _language(
        False, SWITCH, "in sequential mode, prompt every window with it"
    )
    hotwords: tuple[str, ...] = _language(
        (),
        _HOTWORDS,
        "up to 5000 names and terms to favour: with commas, or in a .txt file",
        server="keywords[]",
    )
    condition_on_previous_text: bool = _language(
        False, SWITCH, "prompt each window with the text before it; True selects sequential mode"
    )
    prefix: Prompt | None = _python_only(None, _PROMPT, "text that the model must start with")

    word_timestamps: bool = _words(
        False, SWITCH, "put each word's times and probability in the JSON"
    )
    subtitle_timing: bool = _python_only(False, SWITCH, "time words for the cues alone")
    prepend_punctuations: str = _words("\"'“¿([{-", _MARKS, "marks that join the word after them")
    append_punctuations: str = _words(
        "\"'.。,，!！?？:：”)]}、",  # noqa: RUF001
        _MARKS,
        "marks that join the word before them",
    )
    hallucination_silence_threshold: float | None = _words(
        None, _SECONDS, "with word times, drop doubtful text between silences this long"
    )

    diarize: bool = _speakers(
        False, SWITCH, "say who spoke; the flags below turn it on too", server="diarize"
    )
    num_speakers: int | None = _speakers(
        None, _SPEAKER_COUNT, "how many people speak (default: find out)", server="num_speakers"
    )
    min_speakers: int | None = _speakers(
        None, _SPEAKER_COUNT, "at least this many", server="min_speakers"
    )
    max_speakers: int | None = _speakers(
        None, _SPEAKER_COUNT, "at most this many", server="max_speakers"
    )
    speaker_names: tuple[str, ...] = _speakers(
        (), NAMES, "in the order in which they first speak, as in Ana,Ben"
    )
    known_speakers: tuple[VoiceSample, ...] = _speakers(
        (), SAMPLES, "name the voice that is in this sample; may be repeated", item_flag="speaker"
    )

    mode: Mode = _speech(
        "parallel",
        choice("parallel", "sequential"),
        "parallel (default) cuts at pauses and decodes all windows at once; "
        "sequential goes window by window, as openai-whisper does",
    )
    clip_timestamps: tuple[float, ...] = _speech(
        (), CLIPS, "only these parts: start,end,start... in seconds"
    )
    vad_filter: bool = _speech(
        True,
        SWITCH,
        "skip what is not speech (default: True in parallel mode)",
        server="vad_filter",
        routes=("upload",),
    )
    vad_parameters: VadOptions = _python_only(VadOptions(), _VAD, "each has a flag of its own")

    beam_size: int = _search(5, whole(1, MAX_WIDTH), "beams; 1 is greedy", none=1)
    patience: float = _search(
        1.0, number(0, 4 * MAX_WIDTH), "stop at this many finished sequences a beam"
    )
    length_penalty: float | None = _search(
        None, number(0, 1, "ALPHA"), "from 0 to 1 (default: rank by mean log-probability)"
    )
    temperature: tuple[float, ...] = _search(
        (0.0, 0.2, 0.4, 0.6, 0.8, 1.0),
        _TEMPERATURES,
        "of the first attempt; above 0 samples (default: 0)",
    )
    best_of: int = _search(5, whole(1, MAX_WIDTH), "samples an attempt", none=1)
    seed: int = _search(0, whole(), "for sampling")
    suppress_tokens: tuple[int, ...] = _search(
        (-1,),
        several(whole(-1)),
        "token ids never to choose; -1 stands for non-speech symbols (default: -1)",
        none=(),
    )
    suppress_blank: bool = _python_only(
        True, SWITCH, "no window starts with a space or ends at once"
    )
    sample_len: int | None = _python_only(None, whole(1), "the most tokens in an attempt")
    without_timestamps: bool = _python_only(False, SWITCH, "predict no times within a window")
    max_initial_timestamp: float | None = _python_only(
        1.0, number(0, 30), "the latest start of a window's first segment, in seconds", none=None
    )

    compression_ratio_threshold: float | None = _retry(
        2.4, number(0), "retry text that compresses more than this", none=None
    )
    logprob_threshold: float | None = _retry(
        -1.0, number(), "retry text whose mean log-probability is lower", none=None
    )
    no_speech_threshold: float | None = _retry(
        0.6, number(0), "take such text for silence above this no-speech probability", none=None
    )

    @classmethod
    def parse(cls, **arguments: Any) -> "Options":
        """Check a caller's arguments, and settle the defaults that depend on the mode."""
        known = declared(cls)
        given = checked(known | {"prompt": known["initial_prompt"]}, arguments, "option")
        for name in ("initial_prompt", "prompt", "prefix"):
            _check_length(name, given.get(name, ""))
        if "prompt" in given:
            if "initial_prompt" in given:
                raise OptionError("prompt is another name for initial_prompt: give one of them")
            given["initial_prompt"] = given.pop("prompt")
        if given.get("condition_on_previous_text") and "mode" not in given:
            given["mode"] = "sequential"
            _note_once("condition_on_previous_text=True selects sequential mode, which is slower")
        if given.get("mode") == "sequential":
            given = {"condition_on_previous_text": True, "vad_filter": False} | given
        options = cls(**_with_plain_languages(_with_speakers(given)))
        options._check_together()
        return options

    def _check_together(self) -> None:
        if self.mode == "parallel" and self.condition_on_previous_text:
            raise OptionError(
                "condition_on_previous_text needs sequential mode, since parallel mode decodes "
                "all windows at once: drop it, or drop mode"
            )
        if self.mode == "sequential" and self.multilingual:
            raise OptionError(
                "multilingual needs parallel mode: drop mode and condition_on_previous_text"
            )
        if self.language and self.multilingual:
            raise OptionError("multilingual detects languages: use allowed_languages, not language")
        if self.language and self.allowed_languages and self.language not in self.allowed_languages:
            raise OptionError(f"language {self.language!r} is not in allowed_languages: drop one")
        counts = [n for n in (self.min_speakers, self.num_speakers, self.max_speakers) if n]
        if counts != sorted(counts):
            raise OptionError(
                "no number of speakers fits: keep min_speakers <= num_speakers <= max_speakers"
            )
        if self.patience != 1 and self.beam_size == 1:
            raise OptionError("patience needs beam search: give a beam_size above 1, or drop it")
        if not 1 <= round(self.beam_size * self.patience) <= 4 * MAX_WIDTH:
            raise OptionError(f"beam_size times patience must be from 1 to {4 * MAX_WIDTH}")
        if not self.vad_filter and self._ignores_vad_parameters():
            _note_once("vad_parameters drop no audio without vad_filter: set it to True")
        if self.hallucination_silence_threshold is not None and not self.word_timestamps:
            _note_once("hallucination_silence_threshold has no effect without word_timestamps")

    def _ignores_vad_parameters(self) -> bool:
        """Parallel mode cuts its windows by `max_speech_duration_s` even without the filter."""
        used = VadOptions()
        if self.mode == "parallel":
            used = VadOptions(max_speech_duration_s=self.vad_parameters.max_speech_duration_s)
        return self.vad_parameters != used


def asking_for_speakers(given: Mapping[str, Any]) -> list[str]:
    """Those of a caller's arguments that ask for labels, as any about speakers does."""
    about = (name for name, option in declared(Options).items() if option.section == "speakers")
    return [name for name in about if given.get(name)]


def _with_speakers(given: dict[str, Any]) -> dict[str, Any]:
    """Labels go to words, and so need their times."""
    if not (asking := asking_for_speakers(given)):
        return given
    if not given.get("diarize", True):
        raise OptionError(f"{asking[0]} needs speaker labels: drop it, or drop diarize=False")
    return given | {"diarize": True, "word_timestamps": True}


def _with_plain_languages(given: dict[str, Any]) -> dict[str, Any]:
    """Leave only Whisper's codes: `auto` names no language, and a locale may name a script."""
    language, allowed = given.get("language", AUTO), given.get("allowed_languages", ())
    scripts = (code_and_script(each)[1] for each in (language, *allowed))
    return given | {
        "language": None if language == AUTO else code_and_script(language)[0],
        "allowed_languages": ()
        if AUTO in allowed
        else tuple(code_and_script(each)[0] for each in allowed),
        "chinese_script": given.get("chinese_script") or next(filter(None, scripts), None),
    }


@functools.cache
def _note_once(note: str) -> None:
    logging.getLogger("whisper_gpu").warning(note)


def _check_length(name: str, prompt: Prompt) -> None:
    if len(prompt) > MAX_PROMPT_LENGTH:
        unit = "characters" if isinstance(prompt, str) else "tokens"
        raise OptionError(
            f"{name} has {len(prompt)} {unit}, and the limit is {MAX_PROMPT_LENGTH}: "
            "shorten it, since the model takes in only about 150 words"
        )
