import json
import shutil

import numpy as np
import pytest

from benchmarks import accuracy, degrade, scores
from whisper_gpu import load_audio


def windows(*texts):
    segments = [{"seek": seek, "text": text} for seek, text in enumerate(texts)]
    return {"text": "".join(texts), "segments": segments}


def test_word_errors_ignore_punctuation_and_case():
    result = scores.word_errors(["THE CAT SAT DOWN"], [{"text": " The dog sat."}], "en")
    assert result == {"WER": 50, "substituted": 1, "deleted": 1, "inserted": 0}


def test_a_language_without_spaces_is_scored_by_character():
    assert scores.word_errors(["你好世界"], [{"text": "你好。世间"}], "zh")["WER"] == 25


@pytest.mark.parametrize(("n_bare", "share"), [(49, 0), (50, 50)])
def test_only_long_runs_count_as_unpunctuated(n_bare, share):
    text = " Yes, it is so, then." * 10 + " 3.5" + " word" * (n_bare - 1)
    assert scores.reader_errors([text], [windows(text)], "en")["unpunctuated"] == share


@pytest.mark.parametrize(
    ("texts", "doubled", "lost"),
    [
        ((" We saw that", " that was all there was."), 0, 0),
        ((" We saw that that was all.", " Was all there was."), 2, 0),
        ((" We saw that that", " there was."), 0, 2),
        ((" We we saw that that was", " all was."), 0, 0),
    ],
)
def test_errors_at_seams_are_told_from_the_others(texts, doubled, lost):
    result = scores.reader_errors(["we saw that that was all there was"], [windows(*texts)], "en")
    assert (result["doubled at seams"], result["lost at seams"]) == (doubled, lost)


def test_sounds_that_give_text_are_counted():
    assert scores.invented_text([windows(" Thanks."), windows()]) == {"sounds": 2, "gave text": 1}


def test_language_errors():
    results = [{"text": "Gute Tag!", "language": "de"}, {"text": "你 好", "language": "ja"}]
    result = scores.language_errors(["Guten Tag", "你好"], ["de", "zh"], results)
    assert result == {"clips": 2, "detected": 1, "CER": 10}


def test_boundary_errors_count_only_words_heard_right():
    words = [{"word": " Hat", "start": 0, "end": 5}, {"word": " sat.", "start": 1.1, "end": 2.3}]
    result = scores.boundary_errors(
        [[("cat", 0, 1), ("sat", 1, 2)]], [{"segments": [{"words": words}]}]
    )
    assert result == {"words": 1, "mean ms": 200, "median ms": 200}


@pytest.mark.parametrize("condition", ["noise-10", "music-10"])
def test_mixing_gives_the_stated_ratio(samples, condition):
    speech = load_audio(samples[0].path)
    added = degrade.variants(condition, 3)[2](speech) - speech
    assert 20 * np.log10(speech.std() / added.std()) == pytest.approx(10, abs=0.7)


def test_the_telephone_passes_only_its_band():
    power = np.abs(np.fft.rfft(degrade.telephone(0.1 * degrade.noise()[:16000]))) ** 2
    assert power[300:3400].sum() > 0.99 * power.sum()


def test_the_command_scores_a_folder(samples, tmp_path, capsys):
    sample = samples[1]
    shutil.copy(sample.path, tmp_path / "a.wav")
    (tmp_path / "refs.tsv").write_text(f"file\tlanguage\ttext\na.wav\ten\t{sample.text}\n")
    report = tmp_path / "report.json"
    modes = ["sequential", "openai-whisper"]
    accuracy.main([str(tmp_path), "--beams", "1", "--modes", *modes, "--json", str(report)])
    ours, peer = json.loads(report.read_text())["runs"]
    assert ours["texts"]["a.wav"].endswith("young man.")
    assert (ours["texts"], ours["scores"]) == (peer["texts"], peer["scores"])
    assert (ours["counts"], peer["counts"]) == ({"windows": 1, "decodings": 1}, {})
    assert "windows 1  decodings 1" in capsys.readouterr().out
