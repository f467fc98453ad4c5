"""The encoder's output and the logits, against openai-whisper with the same weights."""

from dataclasses import replace

import pytest
import torch

from whisper_gpu.audio import N_FRAMES, N_SAMPLES, log_mel_spectrogram
from whisper_gpu.engine.runner import Runner
from whisper_gpu.engine.transfers import Transfers
from whisper_gpu.model.precision import Precision
from whisper_gpu.search.request import Search
from whisper_gpu_kernels import for_device
from whisper_gpu_kernels.batch import Member


def relative_error(actual, expected):
    return float((actual - expected).norm() / expected.norm())


CPU = torch.device("cpu")
GPU_ONLY = pytest.mark.cuda


# Without a GPU, the references imitate the rounding of its 8-bit kernels.
@pytest.mark.parametrize(
    ("precision", "tolerance"),
    [
        pytest.param(Precision.of("float32", CPU), 5e-5, id="float32"),
        pytest.param(Precision.of("float16", CPU), 1e-2, id="float16", marks=GPU_ONLY),
        pytest.param(Precision.of("bfloat16", CPU), 1e-1, id="bfloat16"),
        pytest.param(Precision.of("int8", CPU), 1e-1, id="int8-cpu"),
        pytest.param(Precision.int8_on_gpu(has_float8=False), 1e-1, id="int8-ampere"),
        pytest.param(Precision.int8_on_gpu(has_float8=True), 1e-1, id="int8-float8"),
    ],
)
@torch.inference_mode()
def test_encoder_output_and_logits(
    tiny_checkpoint, openai_tiny, samples, device, precision, tolerance
):
    tokenizer = tiny_checkpoint.tokenizer
    if device.type == "cpu" and precision.int8_audio:
        precision = replace(precision, dtype=torch.float32)  # a CPU is slow in float16
    elif device.type == "cuda" and precision.logits:
        pytest.skip("the CPU's form")
    dtype = precision.dtype
    runner = Runner(tiny_checkpoint, precision, for_device(device), 1, Transfers(device))
    mel = log_mel_spectrogram(samples[0].path, padding=N_SAMPLES, device=device)[:, :N_FRAMES]
    prompt = (*tokenizer.sot_sequence("en", "transcribe"), *tokenizer.encode(samples[0].text))
    with torch.backends.cudnn.flags(enabled=False):  # it would convolve in TF32
        expected_audio = openai_tiny.encoder(mel[None])
    expected_logits = openai_tiny.decoder(torch.tensor([prompt], device=device), expected_audio)[0]

    audio = runner.encoder(mel.T[None].to(dtype).contiguous())
    member = Member((1,), len(prompt), *runner.encode([mel]))
    batch = runner.prefill_batch([member], [Search(prompt=prompt)])
    logits = runner.decoder.logits(runner.decoder(batch))
    assert relative_error(audio, expected_audio) < tolerance
    assert relative_error(logits, expected_logits) < tolerance
