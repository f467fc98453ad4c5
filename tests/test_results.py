import copy
import io
import json
import pickle
import subprocess
import sys

import pytest

import whisper_gpu
from whisper_gpu import Segment, Transcript, Word


@pytest.fixture
def transcript():
    words = [Word(" Grüß", 0.5, 0.9, 0.75), Word(" dich.", 0.9, 1.5, 0.5)]
    segments = [
        Segment(start=0.5, end=1.5, text=" Grüß dich.", tokens=[1, 2], words=words, language="de"),
        Segment(id=1, start=2.0, end=3.0, text=" Hi."),
    ]
    return Transcript(
        text=" Grüß dich. Hi.", segments=segments, language="de", duration=4.0, model="tiny"
    )


def test_reads_like_a_dict(transcript):
    first, second = transcript["segments"]
    assert first["words"][1]["start"] == 0.9
    assert dict(first["words"][0]) == {
        "word": " Grüß",
        "start": 0.5,
        "end": 0.9,
        "probability": 0.75,
    }
    assert "words" in first
    assert "words" not in second
    assert second.get("words", []) == []
    with pytest.raises(KeyError):
        transcript["save"]


def test_known_keys_can_be_assigned(transcript):
    transcript["segments"][1]["text"] = " Hello."
    assert transcript.segments[1].text == " Hello."


def test_it_is_a_dict_that_takes_new_keys(transcript):
    transcript["source"], transcript["segments"][1]["topic"] = "a.wav", "A"
    del transcript["segments"][0]["tokens"]
    transcript["segments"].append({"start": 4, "end": 5, "text": " Own."})
    json.dump(transcript, file := io.StringIO(), indent=1)
    data = json.loads(file.getvalue())
    assert data == json.loads(json.dumps(transcript)) == transcript.to_dict() == {**transcript}
    assert (data["source"], data["segments"][1]["topic"]) == ("a.wav", "A")
    assert data["schema_version"] == 1 and "tokens" not in data["segments"][0]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_copy_has_the_new_keys_and_computes_its_own_speakers(transcript, duplicate):
    transcript.segments[0].speaker, transcript.segments[0]["topic"] = "Ana", "A"
    other = duplicate(transcript).rename_speakers(["Ben"])
    assert (transcript["speakers"], other["speakers"]) == (["Ana"], ["Ben"])
    assert other.segments[0]["topic"] == "A" and other != transcript
    other.segments[0].speaker = None
    assert "speakers" not in other and "speaker" not in other.segments[0]


def test_the_json_format_is_stable(transcript):
    data = transcript.to_dict()
    assert data["schema_version"] == 1
    assert " ".join(data) == (
        "schema_version text segments language language_probability duration model warnings notes"
    )
    assert " ".join(data["segments"][1]) == (
        "id seek start end text tokens temperature avg_logprob compression_ratio no_speech_prob"
    )


def test_survives_json_and_pickle(transcript):
    assert Transcript.from_dict(json.loads(json.dumps(transcript.to_dict()))) == transcript
    assert pickle.loads(pickle.dumps(transcript)) == transcript


def test_whole_numbers_may_be_written_with_a_point(transcript):
    assert (
        Transcript.from_dict(json.loads(json.dumps(transcript.to_dict()), parse_int=float))
        == transcript
    )


def test_to_dict_is_a_copy(transcript):
    transcript.to_dict()["segments"][0]["tokens"].clear()
    assert transcript.segments[0].tokens == [1, 2]


def test_words_timed_for_subtitles_do_not_show():
    plain = Segment(start=0, end=1, text=" a")
    timed = Segment(start=0, end=1, text=" a", _cue_words=[Word(" a", 0, 1, 1)])
    assert timed == plain
    assert timed.to_dict() == dict(timed) == plain.to_dict()
    assert repr(timed) == repr(plain)


def test_reads_a_result_with_only_the_essentials():
    result = Transcript.from_dict({"segments": [{"start": 1, "end": 2.5, "text": " a", "x": 0}]})
    assert (result.text, result.duration, result.language) == (" a", 2.5, None)


def test_importing_the_package_does_not_import_torch():
    code = "import sys, whisper_gpu; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_every_public_name_exists():
    assert all(getattr(whisper_gpu, name) for name in whisper_gpu.__all__)
    assert set(whisper_gpu.__all__) <= set(dir(whisper_gpu))
    assert not hasattr(whisper_gpu, "decode")


def test_json_from_before_notes_and_channels_still_opens(transcript):
    saved = transcript.to_dict()
    del saved["notes"]
    assert not any("channel" in segment for segment in saved["segments"])
    assert Transcript.from_dict(saved) == transcript
