"""The interface on real speech."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
import torch

import whisper_gpu
from whisper_gpu import AudioError, load_audio, load_model
from whisper_gpu.api import loading

QUICK = {"language": "en", "beam_size": 1}


@pytest.fixture(scope="module")
def clip(samples):
    return samples[1].path


@pytest.fixture(scope="module")
def heard(tiny_model, clip):
    return tiny_model.transcribe(clip, **QUICK)


@pytest.fixture(scope="module")
def long_recording(samples, tmp_path_factory):
    """Far more than the tests wait for."""
    speech = np.concatenate([load_audio(sample.path) for sample in samples])
    path = tmp_path_factory.mktemp("audio") / "long.wav"
    soundfile.write(path, np.tile(np.pad(speech, (0, 6 * 16000)), 15), 16000)
    return path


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


def test_a_cancelled_stream_frees_the_only_slot(device, clip, heard, long_recording):
    with load_model("tiny", device, compute_type="float32", batch_size=1) as model:
        with model.stream(long_recording, **QUICK) as stream:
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


def test_a_program_that_forgets_to_close_still_exits(long_recording):
    program = (
        "import sys, whisper_gpu\n"
        "model = whisper_gpu.load_model('tiny', batch_size=1)\n"
        "stream = model.stream(sys.argv[1], language='en', beam_size=1)\n"
        "print(next(stream).text)\n"
    )
    command = [sys.executable, "-c", program, long_recording]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0
    assert "Traceback" not in done.stderr
    assert "John" in done.stdout
