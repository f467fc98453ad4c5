"""Compile large-v3's kernels for a GPU that is not here, and print what came out."""

import json
import os
import sys
from dataclasses import replace
from functools import partial

import torch
from triton import knobs
from triton._C.libtriton import nvidia
from triton.backends.nvidia.compiler import CUDABackend

from benchmarks.shapes import SHAPES
from tests.kernels.absent_card import CARDS, facts, pretend
from whisper_gpu.engine.rehearsal import rehearse
from whisper_gpu.engine.runner import Runner
from whisper_gpu.engine.transfers import Transfers
from whisper_gpu.model.checkpoints import open_checkpoint, tensor_shapes
from whisper_gpu.model.precision import Precision
from whisper_gpu_kernels.batch import Batch, BatchShape, Member
from whisper_gpu_kernels.fused import Fused

CPU = torch.device("cpu")


class LoweringReachedError(Exception):
    """Carries the passes that Triton runs before it lowers a kernel to LLVM."""


def stop_at_allocation():
    """A kernel's shared memory is settled before the slow stages of its compilation."""
    make_llir = CUDABackend.make_llir

    def interrupt(passes, *_):
        raise LoweringReachedError(passes)

    def allocate(backend, module, metadata, *options):
        try:
            make_llir(backend, module, metadata, *options)
        except LoweringReachedError as reached:
            reached.args[0].run(module, "allocate")
        metadata.update(name=module.get_entry_func_name(), shared=module.get_int_attr("ttg.shared"))
        return ""

    nvidia.passes.ttgpuir.add_to_llvmir = interrupt
    CUDABackend.make_llir = allocate
    CUDABackend.make_ptx = lambda *_: ""
    CUDABackend.make_cubin = lambda *_: b""
    # In the usual cache, a real run would find these empty kernels.
    knobs.cache.dir = os.path.join(knobs.cache.dir, "allocated-only")
    knobs.compilation.store_binary_only = True


def hot_passes(runner):
    """Where the time goes: encoding a batch, a step of many beams, and steps of one window.

    A feed-forward block has the longest products and the fullest epilogues, so it stands for all.
    """
    ops, encoder, decoder, state = runner.ops, runner.encoder, runner.decoder, runner.config.n_state

    def empty(*shape):
        return torch.empty(shape, dtype=runner.layout.dtype)

    cache, audio = runner.layout.cross_cache(), empty(4, 1500, state)
    ops.conv_gelu(empty(4, 3000, state), *encoder.conv2, stride=2, positions=encoder.positions)
    ops.encoder_attention(empty(4, 1500, 3 * state))
    encoder.layers[0][1](audio.flatten(0, 1), ops, residual=audio.flatten(0, 1))
    decoder.remember(audio, [cache] * 4, torch.empty(4, dtype=torch.int64))
    for shape in (BatchShape(160, 64, 5), BatchShape(5, 1, 5), BatchShape(1, 1, 1)):
        batch, x = (
            Batch([Member((1,), 1, cache)], runner.rows, prefill=True),
            empty(shape[0], state),
        )
        batch.bind(shape, batch.table(shape))
        batch.prefill = False
        ops.self_attention(empty(len(x), 3 * state), batch, 0)
        ops.cross_attention(x, batch, 0)
        decoder.layers[0].feed_forward(x, ops, residual=x)
    decoder.logits(empty(160, state))


def compile_model(target, compute_type, passes):
    pretend(target)
    config = replace(SHAPES["large-v3"], n_audio_layer=2, n_text_layer=1, alignment_heads=((0, 0),))
    sizes = tensor_shapes(config)
    checkpoint = replace(
        open_checkpoint("tiny"), config=config, read=lambda name: torch.empty(sizes[name])
    )
    fused = Fused(target, CPU)
    on_card = Precision.int8_on_gpu(has_float8=target.has_float8)
    precision = on_card if compute_type == "int8" else Precision.of(compute_type, CPU)
    runner = Runner(checkpoint, precision, fused, 8, Transfers(CPU))
    with fused.compiling() as kernels:
        passes(runner)
    return kernels


if __name__ == "__main__":
    which, capability, *compute_types = sys.argv[1:]
    compiled = partial(compile_model, CARDS[int(capability)])
    if which == "hot":
        found = {each: list(map(facts, compiled(each, hot_passes))) for each in compute_types}
    else:
        stop_at_allocation()
        found = {
            each: [(kernel.name, kernel.metadata.shared) for kernel in compiled(each, rehearse)]
            for each in compute_types
        }
    print(json.dumps(found))
