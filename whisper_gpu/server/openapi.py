"""`/openapi.json`. Its paths are the app's routes, and its fields are those that they read."""

import inspect
from collections.abc import Iterable
from typing import Any

from fastapi.routing import APIRoute
from starlette.routing import BaseRoute, Route

from whisper_gpu import __version__
from whisper_gpu.arguments import SWITCH, Kind
from whisper_gpu.server import bodies, webservice
from whisper_gpu.server.fields import Fields
from whisper_gpu.server.recordings import RecordingRoute
from whisper_gpu.server.settings import Settings
from whisper_gpu.server.upload_route import UploadRoute

Schema = dict[str, Any]

_TEXT, _NUMBER, _WHOLE = {"type": "string"}, {"type": "number"}, {"type": "integer"}
_TEXT_OR_NULL = {"type": ["string", "null"]}


def _object(required: dict[str, Schema], **optional: Schema) -> Schema:
    return {"type": "object", "properties": required | optional, "required": list(required)}


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}


_TIMES = {"start": _NUMBER, "end": _NUMBER}
_WORDS = _list(_object({"word": _TEXT, **_TIMES}, probability=_NUMBER, speaker=_TEXT))
_SEGMENT = _object(
    {"id": {"type": ["integer", "string"]}, **_TIMES, "text": _TEXT},
    type=_TEXT,
    seek=_WHOLE,
    tokens=_list(_WHOLE),
    **dict.fromkeys(("temperature", "avg_logprob", "compression_ratio", "no_speech_prob"), _NUMBER),
    language=_TEXT,
    speaker=_TEXT_OR_NULL,
    words=_WORDS,
)
_REMARKS = {"warnings": _list(_TEXT), "notes": _list(_TEXT)}
_SCHEMAS = {
    "Transcription": _object(
        {"text": _TEXT, "usage": _object({"type": {"const": "duration"}, "seconds": _WHOLE})},
        task=_TEXT,
        language=_TEXT,
        languages=_list(_object({"code": _TEXT})),
        duration=_NUMBER,
        segments=_list(_SEGMENT),
        words=_WORDS,
        logprobs=_list(_object({"token": _TEXT, "logprob": _NUMBER, "bytes": _list(_WHOLE)})),
        files={"type": "object", "additionalProperties": _TEXT},
        **_REMARKS,
    ),
    "Transcript": _object(
        {"text": _TEXT, "segments": _list(_SEGMENT), "language": _TEXT_OR_NULL, **_REMARKS},
        schema_version=_WHOLE,
        language_probability={"type": ["number", "null"]},
        duration=_NUMBER,
        model=_TEXT,
    ),
    "Language": _object(
        {"detected_language": _TEXT, "language_code": _TEXT, "confidence": _NUMBER}
    ),
    "Error": _object(
        {"error": _object({"message": _TEXT, "type": _TEXT, "param": _TEXT_OR_NULL, "code": _TEXT})}
    ),
}


def document(routes: Iterable[BaseRoute], settings: Settings, open_paths: set[str]) -> Schema:
    paths: dict[str, Schema] = {}
    for route in routes:
        if isinstance(route, Route) and isinstance(route.endpoint, UploadRoute):
            operation = _upload_operation(route.endpoint, settings)
        elif isinstance(route, APIRoute) and route.include_in_schema:
            operation = {"summary": route.description, "responses": {"200": {"description": "OK"}}}
        else:
            continue
        in_path = [_parameter(name, "path", _TEXT) for name in route.param_convertors]
        operation["parameters"] = in_path + operation.get("parameters", [])
        operation["responses"]["default"] = _response("A refusal or a failure", "Error")
        if route.path in open_paths:
            operation["security"] = []
        for method in sorted(route.methods or ()):
            paths.setdefault(route.path_format, {})[method.lower()] = operation
    schemes = {
        "bearer": {"type": "http", "scheme": "bearer"},
        "basic": {"type": "http", "scheme": "basic"},
        "azure": {"type": "apiKey", "in": "header", "name": "api-key"},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "whisper-gpu", "version": __version__},
        "paths": paths,
        "components": {"schemas": _SCHEMAS, "securitySchemes": schemes},
        "security": [{name: []} for name in schemes] if settings.api_key else [],
    }


def _upload_operation(route: UploadRoute, settings: Settings) -> Schema:
    route.read(fields := Fields(()), settings)
    known = {name: _schema_of(kind) for name, kind in fields.asked.items()}
    if isinstance(route, RecordingRoute):
        in_form, in_query = known, {}
        ok = _response("The transcript", "Transcription", *bodies.MEDIA_TYPES.values())
        ok["content"]["text/event-stream"] = {"schema": _TEXT}
    else:
        in_form, in_query = {}, known | {"encode": _schema_of(SWITCH)}
        ok = _response("The language", "Language")
        if isinstance(route, webservice.AsrRoute):
            ok = _response("The transcript", "Transcript", *webservice.MEDIA_TYPES.values())
    form = _object({route.file_field: {"type": "string", "format": "binary"}}, **in_form)
    return {
        "summary": inspect.getdoc(route),
        "parameters": [_parameter(name, "query", schema) for name, schema in in_query.items()],
        "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": form}}},
        "responses": {"200": ok},
    }


def _schema_of(kind: Kind) -> Schema:
    if kind.item and kind.metavar == "LIST":
        return _list(_schema_of(kind.item))
    if kind is SWITCH:
        return {"type": "boolean"}
    if choices := [text for text in kind.metavar.split("|") if text.islower()]:
        return _TEXT | {"enum": choices}
    types: dict[object, Schema] = {int: _WHOLE, float: _NUMBER}
    return types.get(kind.from_text, _TEXT) | {"description": kind.wanted}


def _parameter(name: str, place: str, schema: Schema) -> Schema:
    return {"name": name, "in": place, "required": place == "path", "schema": schema}


def _response(description: str, json_schema: str, *media_types: str) -> Schema:
    content = {media_type: {"schema": _TEXT} for media_type in media_types}
    content["application/json"] = {"schema": {"$ref": f"#/components/schemas/{json_schema}"}}
    return {"description": description, "content": content}
