"""The shape of a Whisper model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ModelConfig:
    n_mels: int
    n_vocab: int
    n_state: int
    n_head: int
    n_audio_layer: int
    n_text_layer: int
    # (layer, head) pairs whose cross-attention follows the speech in time.
    alignment_heads: tuple[tuple[int, int], ...]
    n_audio_ctx: int = 1500  # encoder frames in a window, 20 ms each
    n_text_ctx: int = 448  # positions that the decoder can be fed
