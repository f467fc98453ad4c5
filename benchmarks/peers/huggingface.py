"""transformers, with its default attention (SDPA)."""

from collections.abc import Callable
from pathlib import Path

import torch
from transformers import GenerationConfig, WhisperConfig, WhisperForConditionalGeneration
from transformers.utils import logging

from benchmarks.comparison import Generate
from benchmarks.settings import Settings
from whisper_gpu.model.checkpoints import Checkpoint, tensor_shapes

_PROMPT_LENGTH = 4  # start, language, task, no timestamps


def build_model(
    checkpoint: Checkpoint, side_files: Path, device: torch.device, dtype: torch.dtype
) -> WhisperForConditionalGeneration:
    shape = checkpoint.config
    config = WhisperConfig.from_pretrained(
        side_files,
        num_mel_bins=shape.n_mels,
        d_model=shape.n_state,
        encoder_layers=shape.n_audio_layer,
        decoder_layers=shape.n_text_layer,
        encoder_attention_heads=shape.n_head,
        decoder_attention_heads=shape.n_head,
        encoder_ffn_dim=4 * shape.n_state,
        decoder_ffn_dim=4 * shape.n_state,
    )
    with torch.device("meta"):  # skips the slow random initialisation
        model = WhisperForConditionalGeneration(config)
    weights = {name: checkpoint.read(name).to(device, dtype) for name in tensor_shapes(shape)}
    model.model.load_state_dict(weights, assign=True)
    model.proj_out.weight = model.model.decoder.embed_tokens.weight
    model.generation_config = GenerationConfig.from_pretrained(side_files)
    model.generation_config.alignment_heads = [list(pair) for pair in shape.alignment_heads]
    return model.eval()


def prepare_fixed(checkpoint: Checkpoint, settings: Settings) -> Callable[[], Generate]:
    def load() -> Generate:
        logging.set_verbosity_error()  # it warns about its own defaults at every call
        model = build_model(checkpoint, settings.model, settings.device, settings.dtype)

        def generate(mel: torch.Tensor, beam: int) -> int:
            tokens = model.generate(
                mel,
                language="en",
                task="transcribe",
                num_beams=beam,
                min_new_tokens=settings.tokens,
                max_new_tokens=settings.tokens,
                force_unique_generate_call=True,
            )
            return tokens.shape[1] - _PROMPT_LENGTH

        return generate

    return load
