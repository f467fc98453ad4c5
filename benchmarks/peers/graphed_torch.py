"""A baseline, not a product: cuBLAS and SDPA, fused projections, and one CUDA graph a step.

It is greedy, has no logit rules and skips the prompt, all of which favours it.
"""

import functools
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.comparison import Generate
from benchmarks.settings import Settings
from whisper_gpu.model.checkpoints import Checkpoint, tensor_shapes
from whisper_gpu_kernels.caches import HEAD_SIZE

_ENCODER_BATCH = 16
_ALIGNMENT = 32  # cuBLAS and SDPA are slower on sizes that are not a multiple of this


class Network:
    def __init__(self, checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype) -> None:
        self.config = checkpoint.config
        names = tensor_shapes(self.config)
        self.weights = {name: checkpoint.read(name).to(device, dtype) for name in names}
        for name in names:
            if name.endswith("self_attn.k_proj.weight"):
                self._fuse(name.removesuffix(".k_proj.weight"), "qkv")
            elif name.endswith("encoder_attn.k_proj.weight"):
                self._fuse(name.removesuffix(".k_proj.weight"), "kv")
        embedding = self.weights["decoder.embed_tokens.weight"]
        self.embedding = functional.pad(embedding, (0, 0, 0, -len(embedding) % _ALIGNMENT))

    def _fuse(self, attention: str, parts: str) -> None:
        weights = self.weights
        weights[f"{attention}.k_proj.bias"] = torch.zeros_like(weights[f"{attention}.v_proj.bias"])
        for kind in ("weight", "bias"):
            pieces = [weights.pop(f"{attention}.{part}_proj.{kind}") for part in parts]
            weights[f"{attention}.{parts}.{kind}"] = torch.cat(pieces)

    def encode(self, mel: Tensor) -> Tensor:
        x = functional.gelu(functional.conv1d(mel, *self._pair("encoder.conv1"), padding=1))
        x = functional.gelu(functional.conv1d(x, *self._pair("encoder.conv2"), stride=2, padding=1))
        x = x.mT.contiguous() + self.weights["encoder.embed_positions.weight"]
        for index in range(self.config.n_audio_layer):
            layer = f"encoder.layers.{index}"
            normed = self._norm(x, f"{layer}.self_attn_layer_norm")
            queries, keys, values = self.project(normed, f"{layer}.self_attn.qkv")
            x = self._mlp(x + self._attend(f"{layer}.self_attn", queries, keys, values), layer)
        return self._norm(x, "encoder.layer_norm")

    def logits(self, tokens: Tensor, position: Tensor, own: Tensor, cross: Tensor) -> Tensor:
        """The caches are (layers, 2, windows, heads, positions, head size)."""
        x = self.embedding[tokens] + self.weights["decoder.embed_positions.weight"][position]
        future = torch.arange(own.shape[-2], device=x.device) > position
        mask = (future * -1e4).to(x.dtype).view(1, 1, 1, -1)
        for index in range(self.config.n_text_layer):
            layer = f"decoder.layers.{index}"
            normed = self._norm(x, f"{layer}.self_attn_layer_norm")
            projected = self.project(normed, f"{layer}.self_attn.qkv")
            keys, values = own[index].index_copy_(3, position, projected[1:])
            x = x + self._attend(f"{layer}.self_attn", projected[0], keys, values, mask)
            normed = self._norm(x, f"{layer}.encoder_attn_layer_norm")
            (queries,) = self.project(normed, f"{layer}.encoder_attn.q_proj")
            keys, values = cross[index]
            x = self._mlp(x + self._attend(f"{layer}.encoder_attn", queries, keys, values), layer)
        logits = functional.linear(self._norm(x, "decoder.layer_norm"), self.embedding)
        return logits[..., : self.config.n_vocab]

    def project(self, x: Tensor, module: str) -> Tensor:
        """(windows, positions, state) to (parts, windows, heads, positions, head size)."""
        split = (-1, self.config.n_head, HEAD_SIZE)
        return self._linear(x, module).unflatten(-1, split).permute(2, 0, 3, 1, 4)

    def _attend(
        self, module: str, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None
    ) -> Tensor:
        mixed = functional.scaled_dot_product_attention(queries, keys, values, mask)
        return self._linear(mixed.transpose(1, 2).flatten(2), f"{module}.out_proj")

    def _mlp(self, x: Tensor, layer: str) -> Tensor:
        hidden = self._linear(self._norm(x, f"{layer}.final_layer_norm"), f"{layer}.fc1")
        return x + self._linear(functional.gelu(hidden), f"{layer}.fc2")

    def _linear(self, x: Tensor, module: str) -> Tensor:
        return functional.linear(x, *self._pair(module))

    def _norm(self, x: Tensor, module: str) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], *self._pair(module))

    def _pair(self, module: str) -> tuple[Tensor, Tensor]:
        return self.weights[f"{module}.weight"], self.weights[f"{module}.bias"]


class Batch:
    """The caches and the captured step for one number of windows."""

    def __init__(self, network: Network, windows: int, n_tokens: int) -> None:
        self._network, self._n_tokens = network, n_tokens
        config, like = network.config, network.embedding
        heads = config.n_text_layer, 2, windows, config.n_head
        positions = n_tokens + -n_tokens % _ALIGNMENT
        self._own = like.new_zeros(*heads, positions, HEAD_SIZE)
        self._cross = like.new_zeros(*heads, config.n_audio_ctx, HEAD_SIZE)
        self._latest = like.new_zeros(windows, 1, dtype=torch.long)
        self._chosen = like.new_zeros(windows, positions, dtype=torch.long)
        self._position = like.new_zeros(1, dtype=torch.long)
        self._replay: Callable[[], None] = self._step
        if like.is_cuda:
            self._step()  # lets the libraries set themselves up outside the capture
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                self._step()
            self._replay = graph.replay

    def generate(self, mel: Tensor, first_token: int) -> Tensor:
        for start in range(0, len(mel), _ENCODER_BATCH):
            block = slice(start, start + _ENCODER_BATCH)
            audio = self._network.encode(mel[block])
            for index, cache in enumerate(self._cross):
                module = f"decoder.layers.{index}.encoder_attn.kv"
                cache[:, block] = self._network.project(audio, module)
        self._position.zero_()
        self._latest.fill_(first_token)
        for _ in range(self._n_tokens):
            self._replay()
        return self._chosen[:, : self._n_tokens].cpu()

    def _step(self) -> None:
        logits = self._network.logits(self._latest, self._position, self._own, self._cross)
        self._latest.copy_(logits.float().log_softmax(-1).argmax(-1))
        self._chosen.index_copy_(1, self._position, self._latest)
        self._position.add_(1)


def prepare_fixed(checkpoint: Checkpoint, settings: Settings) -> Callable[[], Generate]:
    def load() -> Generate:
        network = Network(checkpoint, settings.device, settings.dtype)
        batch = functools.cache(lambda windows: Batch(network, windows, settings.tokens))
        return lambda mel, beam: batch(len(mel)).generate(mel, checkpoint.tokenizer.sot).shape[1]

    return load
