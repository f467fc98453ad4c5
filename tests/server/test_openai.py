"""The official client, validating every response against its types."""

import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
import soundfile
import srt
import webvtt
from openai.types import audio as types

from tests.server.serving import file_part, form, reply_on, said
from whisper_gpu import AudioError, formats

# The client says so of every translation, since OpenAI is retiring its own.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")


@pytest.fixture(scope="module")
def expected(tiny_model, clip):
    return tiny_model.transcribe(clip, beam_size=1, subtitle_timing=True)


@pytest.fixture(scope="module")
def transcribe(server, clip):
    create = server.openai().audio.transcriptions.create
    return lambda **fields: create(**{"file": clip, "model": "whisper-1"} | fields)


def test_json(transcribe, expected):
    answer = transcribe()
    assert "young man" in answer.text
    assert answer.text == expected.text.strip()
    assert answer.usage.seconds == 3 != expected.duration
    assert not answer.model_extra


def test_a_client_sends_its_replacements(transcribe):
    answer = transcribe(language="auto", extra_body={"replace": ["young man => gentleman"]})
    assert "gentleman" in answer.text and "young" not in answer.text


def test_replace_cannot_name_a_file(transcribe, tmp_path):
    (path := tmp_path / "pairs.txt").write_text("man => person")
    with pytest.raises(openai.BadRequestError, match="write old => new"):
        transcribe(extra_body={"replace": str(path)})


def test_text(transcribe, expected):
    assert transcribe(response_format="text") == expected.text.strip() + "\n"


def test_subtitles_are_those_of_the_command(transcribe, expected):
    files = formats.render(expected, ["srt", "vtt"], formats.Layout())
    assert transcribe(response_format="srt") == files["srt"]
    assert transcribe(response_format="vtt") == files["vtt"]
    assert len(list(srt.parse(files["srt"]))) == len(webvtt.from_string(files["vtt"])) > 0


def test_verbose_json(transcribe, expected):
    answer = transcribe(response_format="verbose_json")
    assert (answer.language, answer.duration, answer.words) == ("english", expected.duration, None)
    assert [s.to_dict() for s in answer.segments] == [s.to_dict() for s in expected.segments]


@pytest.mark.parametrize("granularities", [["word"], ["word", "segment"]])
def test_word_times(transcribe, granularities):
    answer = transcribe(response_format="verbose_json", timestamp_granularities=granularities)
    assert "".join(word.word for word in answer.words) == answer.text.replace(" ", "")
    times = [time for word in answer.words for time in (word.start, word.end)]
    assert times == sorted(times) and 0 <= times[0] < times[-1] <= answer.duration
    assert (answer.segments is not None) == ("segment" in granularities)
    assert not any(part.model_extra for part in answer.words + (answer.segments or []))


def test_stream(transcribe, expected):
    *deltas, done = transcribe(stream=True)
    assert {type(delta) for delta in deltas} == {types.TranscriptionTextDeltaEvent}
    assert isinstance(done, types.TranscriptionTextDoneEvent)
    assert "".join(delta.delta for delta in deltas) == done.text == expected.text.strip()
    assert not any(event.model_extra for event in (*deltas, done))


def test_a_verbose_stream_has_segments_progress_and_files(transcribe, expected):
    *deltas, done = transcribe(stream=True, response_format="verbose_json", include=["files"])
    extras = [delta.model_extra for delta in deltas]
    assert [e["segment"] for e in extras if "segment" in e] == expected.to_dict()["segments"]
    assert extras[-1]["progress"] == {"done": expected.duration, "total": expected.duration}
    assert done.files["srt"] == formats.render(expected, ["srt"], formats.Layout())["srt"]
    assert tuple(done.files) == formats.FORMATS


def test_deltas_come_before_the_work_ends_and_an_error_ends_them(serve, held, clip):
    create = serve(held).openai().audio.transcriptions.create
    with ThreadPoolExecutor(1) as pool:
        opening = pool.submit(create, file=clip, model="whisper-1", stream=True)
        call = held.next_call()
        call.options["on_segment"](said("so far").segments[0])
        stream = opening.result()
    assert next(stream).delta == "so far"
    call.future.set_exception(AudioError(f"cannot read {call.path}: it breaks off"))
    with pytest.raises(openai.APIError, match=f"^cannot read {clip.name}: it breaks off"):
        next(stream)


def test_translation(server, clip):
    create = server.openai().audio.translations.create
    answer = create(file=clip, model="whisper-1", response_format="verbose_json")
    assert isinstance(answer, types.TranslationVerbose)
    assert (answer.task, answer.language) == ("translate", "english")
    assert "young man" in answer.text and answer.segments


@pytest.mark.parametrize("format", ["json", "text", "srt", "vtt"])
def test_translation_formats(serve, held, clip, format):
    create = serve(held).openai().audio.translations.create
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(create, file=clip, model="whisper-1", response_format=format)
        call = held.next_call()
        call.future.set_result(said("Good day"))
    assert call.options["task"] == "translate"
    assert "Good day" in (answer.result().text if format == "json" else answer.result())


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ({}, {"language": "fr", "temperature": None, "beam_size": 1}),
        ({"extra_query": {"language": "de"}}, {"language": "de"}),
        ({"temperature": 0}, {"temperature": None}),
        ({"temperature": 0.4}, {"temperature": 0.4}),
        ({"language": "pt-BR"}, {"language": "pt"}),
        ({"prompt": "Olá, 世界"}, {"initial_prompt": "Olá, 世界"}),
        ({"languages": ["de", "en"]}, {"allowed_languages": ["de", "en"], "language": None}),
        ({"extra_body": {"audio_track": 0}}, {"audio_track": 0}),
        ({"keywords": ["Triton", "Elinor"]}, {"hotwords": ["Triton", "Elinor"]}),
        ({"keywords": ["A"], "extra_body": {"hotwords": "b.txt"}}, {"hotwords": ["A", "b.txt"]}),
        ({"extra_body": {"vad_filter": False}}, {"vad_filter": False}),
        (
            {"extra_body": {"chunking_strategy": '{"type": "server_vad", "threshold": 0.25}'}},
            {"vad_parameters": {"threshold": 0.25}},
        ),
        ({"chunking_strategy": "auto", "language": ""}, {"vad_parameters": None, "language": "fr"}),
        (
            {"chunking_strategy": {"type": "server_vad", "silence_duration_ms": 500}},
            {"vad_parameters": {"min_silence_duration_ms": 500}},
        ),
    ],
)
def test_fields_become_options(serve, held, clip, fields, options):
    create = serve(held, language="fr").openai().audio.transcriptions.create
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(create, file=clip, model=held.name, **fields)
        call = held.next_call()
        call.future.set_result(said("yes"))
    assert answer.result().text == "yes"
    assert {name: call.options.get(name) for name in options} == options


def test_the_model_takes_every_hint(transcribe):
    hints = {
        "language": "en",
        "prompt": "<|endoftext|>",
        "keywords": ["Dashwood"],
        "temperature": 0.1,
    }
    answer = transcribe(response_format="verbose_json", **hints)
    assert {segment.temperature for segment in answer.segments} == {0.1}


def test_silence_gives_no_text(transcribe):
    silence = io.BytesIO()
    soundfile.write(silence, np.zeros(16000), 16000, format="WAV")
    answer = transcribe(file=("quiet.wav", silence.getvalue()), response_format="verbose_json")
    assert (answer.text, answer.segments, answer.language) == ("", [], "unknown")


def test_warnings_reach_the_client_in_every_format(serve, held):
    server, warning = serve(held), "a hole\r\nSet-Cookie: é"
    for format in ("json", "srt"):
        connection = server.start_post(form(file_part(), response_format=format))
        held.next_call().future.set_result(said("yes", warnings=[warning], notes=["a note"]))
        reply = reply_on(connection)
        assert json.loads(reply.headers["Whisper-Warnings"]) == [warning]
        if format == "json":
            body = json.loads(reply.body)
            assert (body["warnings"], body["notes"]) == ([warning], ["a note"])


def test_a_client_that_offers_http2_is_heard(serve, held):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    connection = serve(held).start_post(form(file_part()), offer)
    held.next_call().future.set_result(said("yes"))
    assert reply_on(connection).status == 200


def test_models(server, tiny_model):
    models = server.openai().models
    assert [model.id for model in models.list()] == [tiny_model.name, "whisper-1"]
    assert models.retrieve("whisper-1").languages["de"] == "German"
    with pytest.raises(openai.NotFoundError):
        models.retrieve("openai/whisper-base")


def test_a_request_cannot_name_a_model_to_load(serve, held, clip, tmp_path):
    create = serve(held).openai().audio.transcriptions.create
    for name in ("base", str(tmp_path)):
        with pytest.raises(openai.NotFoundError, match="whisper-1") as caught:
            create(file=clip, model=name)
        assert (caught.value.code, caught.value.param) == ("model_not_found", "model")
    assert not held.has_calls()


@pytest.mark.parametrize(
    ("fields", "param", "cause"),
    [
        ({"language": "Germn"}, "language", "did you mean German"),
        ({"temperature": 1.5}, "temperature", "from 0 to 1"),
        ({"temperature": "nan"}, "temperature", "from 0 to 1"),
        ({"response_format": "xml"}, "response_format", "json or text"),
        ({"timestamp_granularities": ["word"]}, "timestamp_granularities", "verbose_json"),
        ({"timestamp_granularities": ["letter"]}, "timestamp_granularities", "word or segment"),
        ({"stream": True, "response_format": "srt"}, "stream", "cannot be streamed"),
        ({"include": ["scores"]}, "include", "cannot be 'scores'"),
        (
            {"include": ["logprobs"], "response_format": "diarized_json"},
            "include",
            "speaker labels",
        ),
        ({"extra_body": {"chunking_strategy": "[" * 9999}}, "chunking_strategy", "auto, or JSON"),
        ({"known_speaker_names": ["a"]}, "known_speaker_names", "a reference for each"),
        ({"language": "de", "languages": ["en"]}, "languages", "not in languages"),
        ({"keywords": [",".join(map(str, range(5001)))]}, "keywords", "keywords has 5001 terms"),
        (
            {"chunking_strategy": {"type": "server_vad", "threshold": 5}},
            "chunking_strategy[threshold]",
            "from 0 to 1",
        ),
        ({"extra_query": {"language": "xx"}}, "language", "unknown language"),
        ({"file": ("notes.txt", b"not sound " * 99)}, "file", "notes.txt: it is not audio"),
        ({"file": ("a.wav", b""), "stream": True}, "file", "a.wav: it is empty"),
    ],
)
def test_a_bad_request_is_a_400_that_names_its_cause(transcribe, fields, param, cause):
    with pytest.raises(openai.BadRequestError, match=cause) as caught:
        transcribe(**fields)
    error = openai.types.ErrorObject.model_validate(caught.value.body, strict=True)
    assert (error.type, error.param) == ("invalid_request_error", param)


def test_a_fault_of_the_server_is_logged_and_not_shown(serve, held, caplog):
    connection = serve(held).start_post(form(file_part()))
    held.next_call().future.set_exception(RuntimeError("a secret"))
    reply = reply_on(connection)
    assert (reply.status, reply.error.type) == (500, "server_error")
    assert "a secret" in caplog.text and b"a secret" not in reply.body


def test_unknown_addresses_and_methods(server):
    assert "ends in /v1" in server.request("POST", "/audio/transcriptions").error.message
    assert "is a WebSocket" in server.request("GET", "/v1/audio/live").error.message
    reply = server.request("GET", "/v1/audio/transcriptions")
    assert (reply.status, reply.headers["Allow"], reply.error.code) == (405, "POST", "unknown_url")


def test_concurrent_clients_each_get_their_own_text(transcribe, samples):
    with ThreadPoolExecutor(3) as pool:
        answers = pool.map(lambda i: transcribe(file=samples[i].path, language="en"), (1, 2, 4))
    for answer, phrase in zip(answers, ("young man", "selfish", "himself"), strict=True):
        assert phrase in answer.text
