"""Requests as the clients of OpenAI's API really send them, and the document that describes it."""

import json
import math
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import openai
import pytest
import requests

from tests.server.serving import TRANSCRIPTIONS, file_part, form, reply_on, said

KEY = "a-key"


def answered(held, request, transcript=None):
    """Run a blocking request against a held model. Gives its answer, and the model's options."""
    with ThreadPoolExecutor(1) as pool:
        answer, call = pool.submit(request), held.next_call()
        call.future.set_result(transcript or said("yes"))
    return answer.result(), call.options


def test_the_names_that_mean_the_default_model(serve, held, clip):
    create = serve(held).openai().audio.transcriptions.create
    ours = "openai/whisper-tiny", "whisper-tiny", "Systran/faster-whisper-tiny"
    for name in (*openai.types.AudioModel.__args__, "gpt-4o-mini-transcribe-2025-03-20", *ours):
        answer, _ = answered(held, lambda name=name: create(file=clip, model=name))
        assert answer.text == "yes"
        languages = answer.languages and [language.code for language in answer.languages]
        assert languages == (["en"] if name == "gpt-transcribe" else None)


def test_azures_client(serve, held, clip):
    def create(model, **arguments):
        return openai.AzureOpenAI(
            azure_endpoint=server.url,
            api_key=KEY,
            api_version="2025-03-01-preview",
            http_client=openai.DefaultHttpxClient(trust_env=False),
            **arguments,
        ).audio.transcriptions.create(file=clip, model=model)

    server = serve(held, api_key=KEY)
    answer, _ = answered(held, lambda: create("gpt-4o-transcribe"))
    assert answer.text == "yes" and not answer.model_extra
    assert answered(held, lambda: create("any", azure_deployment="whisper"))[0].text == "yes"
    with pytest.raises(openai.NotFoundError):
        create("whisper-1", azure_deployment="large-v3")


def test_open_webui_sends_a_form_of_unknown_length(server, clip):
    def part(name, more, kind):
        disposition = f'Content-Disposition: form-data; name="{name}"{more}'
        return f"--b\r\nContent-Type: {kind}\r\n{disposition}\r\n\r\n".encode()

    text = "text/plain; charset=utf-8"
    chunks = [
        part("model", "", text) + b"\r\n",  # its model is empty until someone sets it
        part("language", "", text) + b"en-US\r\n",
        part("file", '; filename="a.wav"', "application/octet-stream"),
        clip.read_bytes(),
        b"\r\n--b--\r\n",
    ]
    headers = {"Content-Type": "multipart/form-data; boundary=b", "Authorization": "Bearer "}
    reply = server.post(iter(chunks), headers)
    assert reply.headers["Content-Type"] == "application/json"  # or aiohttp would not parse it
    body = json.loads(reply.body)
    assert "young man" in body["text"] and "warnings" not in body
    assert type(body["usage"]["seconds"]) is int


def test_litellm_asks_for_the_duration_and_passes_on_what_it_does_not_know(serve, held, clip):
    create = serve(held).openai().audio.transcriptions.with_raw_response.create
    fields = {"response_format": "verbose_json", "extra_body": {"user": "u", "promt": "a"}}
    raw, options = answered(held, lambda: create(file=clip, model="whisper-1", **fields))
    warning = "unknown fields were ignored: 'user', 'promt' (did you mean prompt?)"
    assert (raw.parse().duration, raw.parse().warnings) == (1, [warning])
    assert json.loads(raw.headers["Whisper-Warnings"]) == [warning]
    assert "user" not in options


def test_vercels_sdk_asks_for_segments_whatever_the_format(serve, held):
    fields = {"response_format": "json", "temperature": 0, "timestamp_granularities[]": "segment"}
    connection = serve(held).start_post(form(file_part(), model="gpt-4o-transcribe", **fields))
    held.next_call().future.set_result(said("yes"))
    assert json.loads(reply_on(connection).body)["text"] == "yes"


def test_many_unknown_fields_fit_a_header(serve, held):
    unknown = {f"{number}{'é' * 100}": 1 for number in range(100)}
    connection = serve(held).start_post(form(file_part(), response_format="srt", **unknown))
    held.next_call().future.set_result(said("yes"))
    header = reply_on(connection).headers["Whisper-Warnings"]
    assert header.endswith('and 92 more"]') and len(header) < 1000


def test_logprobs_are_those_of_the_texts_tokens(server, tiny_model, clip):
    create = server.openai().audio.transcriptions.create
    fields = {"file": clip, "model": "gpt-4o-transcribe", "language": "en", "include": ["logprobs"]}
    answer = create(**fields)
    assert "".join(each.token for each in answer.logprobs).strip() == answer.text
    assert all(bytes(map(int, each.bytes)) == each.token.encode() for each in answer.logprobs)
    # The search scored the same tokens, and end-of-text, one step at a time.
    [segment] = tiny_model.transcribe(clip, language="en", beam_size=1).segments
    total = sum(each.logprob for each in answer.logprobs)
    assert math.isclose(total, segment.avg_logprob * (len(answer.logprobs) + 1), abs_tol=0.5)
    assert len({each.logprob for each in answer.logprobs}) == len(answer.logprobs)

    *deltas, done = create(stream=True, **fields)
    streamed = [each.to_dict() for delta in deltas for each in delta.logprobs]
    assert streamed == [each.to_dict() for each in done.logprobs]
    assert [each["token"] for each in streamed] == [each.token for each in answer.logprobs]


def test_the_openapi_document_is_true(serve, held):
    server, session = serve(held), requests.Session()
    session.trust_env = False
    document = session.get(f"{server.url}/openapi.json").json()

    def check(path, response, status="200"):
        content = document["paths"][path]["post"]["responses"][status]["content"]
        schema = content[response.headers["Content-Type"].partition(";")[0]]["schema"]
        body = response.json() if "$ref" in schema else response.text
        jsonschema.validate(body, schema | {"components": document["components"]})

    upload = document["paths"][TRANSCRIPTIONS]["post"]["requestBody"]["content"]
    fields = upload["multipart/form-data"]["schema"]["properties"]
    assert fields["include[]"]["items"]["enum"] == ["logprobs", "files"]
    types = [fields[name]["type"] for name in ("stream", "temperature", "num_speakers", "prompt")]
    assert types == ["boolean", "number", "integer", "string"]
    theirs = openai.types.audio.transcription_create_params.TranscriptionCreateParamsStreaming
    assert set(theirs.__annotations__) <= {name.removesuffix("[]") for name in fields}

    query = {p["name"]: p["schema"] for p in document["paths"]["/asr"]["post"]["parameters"]}
    for path, file, name, formats in [
        (TRANSCRIPTIONS, "file", "response_format", fields["response_format"]["enum"][:-1]),
        ("/asr", "audio_file", "output", query["output"]["enum"]),
    ]:
        for format in formats:
            given = {"url": server.url + path, "params": {name: format}, "files": {file: b"sound"}}
            check(path, answered(held, lambda given=given: session.post(**given))[0])
        check(path, session.post(server.url + path), "default")
    for path, operations in document["paths"].items():
        url = server.url + path.format(name="whisper-1", deployment="whisper")
        for method in operations:
            assert session.request(method, url).status_code == (400 if method == "post" else 200)
