"""The encoder's output and the logits, against openai-whisper with the same weights."""

import pytest
import torch

from whisper_gpu.audio import N_FRAMES, N_SAMPLES, log_mel_spectrogram
from whisper_gpu.engine.runner import Runner
from whisper_gpu.engine.transfers import Transfers
from whisper_gpu.search.request import Search
from whisper_gpu_kernels import for_device
from whisper_gpu_kernels.batch import Member
from whisper_gpu_kernels.caches import CacheLayout


def relative_error(actual, expected):
    return float((actual - expected).norm() / expected.norm())


@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [(torch.float32, 5e-5), pytest.param(torch.float16, 1e-2, marks=pytest.mark.cuda)],
)
@torch.inference_mode()
def test_encoder_output_and_logits(tiny_checkpoint, openai_tiny, samples, device, dtype, tolerance):
    config, tokenizer = tiny_checkpoint.config, tiny_checkpoint.tokenizer
    layout = CacheLayout(config.n_text_layer, config.n_head, config.n_audio_ctx, dtype, device)
    runner = Runner(tiny_checkpoint, layout, for_device(device), 1, Transfers(device))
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
