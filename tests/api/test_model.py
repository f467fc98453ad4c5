"""The interface on real speech."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import whisper_gpu
from whisper_gpu import AudioError, OptionError, load_audio, load_model
from whisper_gpu.api import loading

QUICK = {"language": "en", "beam_size": 1}


@pytest.fixture(scope="module")
def clip(samples):
    return samples[1].path


@pytest.fixture(scope="module")
def heard(tiny_model, clip):
    return tiny_model.transcribe(clip, **QUICK)


def test_a_transcript_describes_its_recording(heard, clip):
    assert "young man" in heard.text
    assert (heard.model, heard.language, heard.warnings) == ("tiny", "en", [])
    assert heard.duration == pytest.approx(len(load_audio(clip)) / 16000)


def test_every_kind_of_input_gives_the_same_text(tiny_model, clip, heard):
    samples = load_audio(clip)
    doubled = {"audio": np.repeat(samples, 2), "sample_rate": 32000}
    with clip.open("rb") as file:
        inputs = [str(clip), clip.read_bytes(), file, samples, torch.from_numpy(samples), doubled]
        *good, bad, wrong = tiny_model.transcribe_many([*inputs, b"not audio", None], **QUICK)
    assert [outcome.result.text for outcome in good] == [heard.text] * len(inputs)
    assert isinstance(bad.error, AudioError)
    assert isinstance(wrong.error, AudioError)


def test_a_stream_gives_the_transcripts_segments(tiny_model, clip, heard):
    progress = []
    stream = tiny_model.stream(clip, on_progress=lambda *seconds: progress.append(seconds), **QUICK)
    assert list(stream) == stream.result().segments
    assert stream.result().text == heard.text
    assert progress[-1] == pytest.approx((heard.duration, heard.duration))


def test_a_cancelled_stream_frees_the_only_slot(device, clip, heard):
    long = np.tile(load_audio(clip), 40)
    with load_model("tiny", device, compute_type="float32", batch_size=1) as model:
        with model.stream(long, sample_len=16, temperature=0, **QUICK) as stream:
            next(stream)
        assert model.transcribe(clip, **QUICK).text == heard.text


def test_threads_share_a_model(tiny_model, clip, heard):
    with ThreadPoolExecutor(3) as pool:
        texts = pool.map(lambda path: tiny_model.transcribe(path, **QUICK).text, [clip] * 3)
    assert list(texts) == [heard.text] * 3


def test_verbose_prints_text_or_a_bar(tiny_model, clip, heard, capsys):
    tiny_model.transcribe(clip, verbose=True, **QUICK)
    assert capsys.readouterr().out.endswith(f"]{heard.segments[-1].text}\n")
    tiny_model.transcribe(clip, verbose=False, **QUICK)
    out, error = capsys.readouterr()
    assert out == ""
    assert "%|" in error


def test_detect_language(tiny_model, clip):
    probabilities = tiny_model.detect_language(clip)
    assert next(iter(probabilities)) == "en"
    assert sum(probabilities.values()) == pytest.approx(1, abs=1e-3)


def test_transcribe_takes_a_name_or_a_model(tiny_model, clip, heard, monkeypatch):
    monkeypatch.setattr(loading, "_kept", {})
    assert whisper_gpu.transcribe(clip, model="tiny", fp16=False, **QUICK).text == heard.text
    monkeypatch.setattr(loading, "load_model", None)  # the second call must not load again
    with pytest.raises(AudioError):
        whisper_gpu.transcribe(b"", model="tiny", fp16=False)
    assert whisper_gpu.transcribe(tiny_model, clip, **QUICK).text == heard.text
    loading._kept.popitem()[1].close()


@pytest.mark.cuda
def test_fp16_false_really_computes_in_float32(clip, heard):
    with load_model("tiny") as model:
        half, full = (model.transcribe(clip, fp16=fp16, **QUICK) for fp16 in (None, False))
    assert model.compute_type == "float16"
    wanted = heard.segments[0].avg_logprob
    assert full.segments[0].avg_logprob == pytest.approx(wanted, abs=1e-5)
    assert half.segments[0].avg_logprob != full.segments[0].avg_logprob
    with load_model("tiny", max_memory="2GB") as model, pytest.raises(OptionError, match="max_mem"):
        model.transcribe(clip, fp16=False)


def test_a_program_that_forgets_to_close_still_exits(clip):
    program = (
        "import sys, whisper_gpu\n"
        "model = whisper_gpu.load_model('tiny')\n"
        "outcomes = model.transcribe_many([sys.argv[1]] * 1000, language='en', beam_size=1)\n"
        "print(next(outcomes).result.text)\n"
    )
    done = subprocess.run([sys.executable, "-c", program, clip], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "young man" in done.stdout
