"""Whisper's byte-level tokens: text first, then end-of-text, the prompt's tokens and timestamps."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from whisper_gpu.errors import ModelError, OptionError
from whisper_gpu.languages import LANGUAGES

if TYPE_CHECKING:
    import tiktoken

ENGLISH_ONLY_N_VOCAB = 51864
N_TIMESTAMPS = 1501  # 0 to 30 s, in steps of 20 ms

# n_vocab: (text tokens, language tokens). English-only models have language tokens, untrained.
_LAYOUTS = {ENGLISH_ONLY_N_VOCAB: (50256, 99), 51865: (50257, 99), 51866: (50257, 100)}

# GPT-2's rule for the pieces that merges stay within.
_SPLIT = r"'(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"

# A vocabulary file spells a byte as its Latin-1 character or, if that is invisible, from U+0100 up.
_INVISIBLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_SPELL = {byte: 0x100 + index for index, byte in enumerate(_INVISIBLE)}
_UNSPELL = {letter: byte for byte, letter in _SPELL.items()}

# The marks that open captions' annotations, as in "[APPLAUSE]" or ">> HOST:".
_ANNOTATION_MARKS = (
    *'"#()*+/:;<=>@[\\]^_`{|}~「」『』',
    *(mark * 2 for mark in "<>-()[]{}♪"),
    *(mark * 3 for mark in "<>-()♪"),
    *("-(", "-[", "('", '("'),
)
_MUSIC_SIGNS = "♩♪♫♬♭♮♯"


class Tokenizer:
    """Text to tokens and back. `vocabulary` maps spellings to ids, as `vocab.json` does."""

    def __init__(self, vocabulary: Mapping[str, int], n_vocab: int) -> None:
        check_size(n_vocab)
        n_text, n_languages = _LAYOUTS[n_vocab]
        self._ids = {
            spelling: token
            for spelling, token in vocabulary.items()
            if token <= n_text and spelling != "<|endoftext|>"
        }
        if len(self._ids) != n_text:
            raise ModelError(
                f"the vocabulary file does not belong to a model of {n_vocab} tokens: "
                "copy it from the model that this one was trained from"
            )

        self.n_vocab = n_vocab
        self.is_multilingual = n_vocab != ENGLISH_ONLY_N_VOCAB
        self.languages = tuple(LANGUAGES)[:n_languages] if self.is_multilingual else ("en",)
        self.blank = self._ids[_spell(" ")]
        self.eot = n_text
        self.sot = n_text + 1
        self.translate = self.sot + 1 + n_languages
        self.transcribe = self.translate + 1
        self.sot_lm = self.translate + 2
        self.sot_prev = self.translate + 3
        self.no_speech = self.translate + 4
        self.no_timestamps = self.translate + 5
        self.timestamp_begin = n_vocab - N_TIMESTAMPS

    def sot_sequence(self, language: str, task: str) -> tuple[int, ...]:
        """The tokens that start a transcript."""
        if not self.is_multilingual:
            return (self.sot,)
        if language not in self.languages:
            name = LANGUAGES.get(language, language)
            raise OptionError(f"this model has no token for {name}: use large-v3 or turbo")
        task_token = {"transcribe": self.transcribe, "translate": self.translate}[task]
        return self.sot, self.sot + 1 + self.languages.index(language), task_token

    def encode(self, text: str) -> list[int]:
        """Text tokens only: the name of a special token is text like any other."""
        return self._encoding.encode_ordinary(text)

    def to_bytes(self, tokens: Iterable[int]) -> bytes:
        """The UTF-8 of the text tokens, which may begin or end inside a character."""
        return b"".join(self.pieces(tokens))

    def pieces(self, tokens: Iterable[int]) -> list[bytes]:
        """Each token's bytes; empty for those that are not text."""
        pieces, eot = self._pieces, self.eot
        return [pieces[token] if token < eot else b"" for token in tokens]

    def decode(self, tokens: Iterable[int]) -> str:
        """The text tokens' text, with U+FFFD for each incomplete character."""
        return self.to_bytes(tokens).decode(errors="replace")

    @cached_property
    def non_speech_tokens(self) -> frozenset[int]:
        """Tokens that begin a speaker's tag or a sound's description, and not spoken words."""
        marks = [space + mark for mark in _ANNOTATION_MARKS for space in ("", " ")]
        marks += [" -", " '"]  # these two are wanted inside a word
        whole = {self._ids[spelling] for spelling in map(_spell, marks) if spelling in self._ids}
        # Most music signs take several tokens, of which the first is specific enough to ban.
        signs = [space + sign for sign in _MUSIC_SIGNS for space in ("", " ")]
        return frozenset(whole | {self._longest_prefix(sign) for sign in signs})

    def _longest_prefix(self, text: str) -> int:
        spelling = _spell(text)
        while spelling not in self._ids:
            spelling = spelling[:-1]
        return self._ids[spelling]

    @cached_property
    def _pieces(self) -> list[bytes]:
        return [_unspell(spelling) for spelling in sorted(self._ids, key=self._ids.__getitem__)]

    @cached_property
    def _encoding(self) -> "tiktoken.Encoding":
        import tiktoken  # only prompts need it, and building the ranks takes a while

        ranks = {piece: token for token, piece in enumerate(self._pieces)}
        return tiktoken.Encoding(
            "whisper", pat_str=_SPLIT, mergeable_ranks=ranks, special_tokens={}
        )


def check_size(n_vocab: int) -> None:
    if n_vocab not in _LAYOUTS:
        raise ModelError(
            f"a vocabulary of {n_vocab} tokens is not one of Whisper's "
            f"({', '.join(map(str, _LAYOUTS))}): choose a model without added tokens"
        )


def spell(piece: bytes) -> str:
    """A token's bytes as a vocabulary file has them."""
    return piece.decode("latin-1").translate(_SPELL)


def _spell(text: str) -> str:
    return spell(text.encode())


def _unspell(spelling: str) -> bytes:
    return spelling.translate(_UNSPELL).encode("latin-1")
