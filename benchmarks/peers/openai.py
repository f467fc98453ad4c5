"""openai-whisper."""

from collections.abc import Callable
from pathlib import Path

import torch
from whisper.decoding import DecodingOptions
from whisper.model import ModelDimensions, Whisper

from benchmarks.comparison import Generate
from benchmarks.settings import Settings
from benchmarks.speech import Transcribe
from whisper_gpu.audio import load_audio
from whisper_gpu.model.checkpoints import Checkpoint, open_checkpoint, tensor_shapes

# Parts of Hugging Face's tensor names, in the order of replacement, and openai-whisper's for them.
_RENAMES = {
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
    "layers": "blocks",
    "final_layer_norm": "mlp_ln",
    "_layer_norm": "_ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
}


def build_model(checkpoint: Checkpoint, device: torch.device) -> Whisper:
    """The model as `whisper.load_model` leaves it: float32 weights, cast as they are used."""
    config = checkpoint.config
    dimensions = ModelDimensions(
        n_mels=config.n_mels,
        n_vocab=config.n_vocab,
        n_audio_ctx=config.n_audio_ctx,
        n_audio_state=config.n_state,
        n_audio_head=config.n_head,
        n_audio_layer=config.n_audio_layer,
        n_text_ctx=config.n_text_ctx,
        n_text_state=config.n_state,
        n_text_head=config.n_head,
        n_text_layer=config.n_text_layer,
    )
    with device:
        model = Whisper(dimensions)
    model.load_state_dict({_rename(name): checkpoint.read(name) for name in tensor_shapes(config)})
    heads = torch.zeros(config.n_text_layer, config.n_head, dtype=torch.bool)
    for layer, head in config.alignment_heads:
        heads[layer, head] = True
    model.alignment_heads = heads.to_sparse()
    return model.to(device).eval()


def prepare_fixed(checkpoint: Checkpoint, settings: Settings) -> Callable[[], Generate]:
    def load() -> Generate:
        model = build_model(checkpoint, settings.device)

        def generate(mel: torch.Tensor, beam: int) -> int:
            options = DecodingOptions(
                language="en",
                without_timestamps=True,
                sample_len=settings.tokens,
                suppress_tokens=[checkpoint.tokenizer.eot],
                beam_size=beam if beam > 1 else None,
                fp16=settings.on_gpu,
            )
            return min(len(result.tokens) for result in model.decode(mel, options))

        return generate

    return load


def prepare_speech(settings: Settings) -> Callable[[], Transcribe]:
    def load() -> Transcribe:
        model = build_model(open_checkpoint(settings.model), settings.device)
        search = {"beam_size": settings.beam, "best_of": 5} if settings.beam > 1 else {}

        def transcribe(path: Path, language: str | None) -> str:
            torch.manual_seed(0)
            samples = load_audio(path)  # its own reader needs the ffmpeg program, and is slower
            result = model.transcribe(samples, language=language, fp16=settings.on_gpu, **search)
            return result["text"]

        return lambda paths, language: [transcribe(path, language) for path in paths]

    return load


def _rename(name: str) -> str:
    for theirs, openais in _RENAMES.items():
        name = name.replace(theirs, openais)
    return name
