"""openai-whisper."""

import torch
from whisper.model import ModelDimensions, Whisper

from whisper_gpu.model.checkpoints import Checkpoint, tensor_shapes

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


def _rename(name: str) -> str:
    for theirs, openais in _RENAMES.items():
        name = name.replace(theirs, openais)
    return name
