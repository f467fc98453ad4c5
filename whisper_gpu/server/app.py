"""The routes, and what stands in front of them."""

import time
from importlib import resources
from pathlib import PurePath
from typing import Any

from fastapi import FastAPI, Request, Response, WebSocket
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.routing import Route
from starlette.types import ASGIApp

from whisper_gpu.languages import LANGUAGES
from whisper_gpu.server import openapi
from whisper_gpu.server.access import Guard
from whisper_gpu.server.captions import caption
from whisper_gpu.server.meter import Meter
from whisper_gpu.server.page_routes import page_routes
from whisper_gpu.server.recordings import RecordingRoute
from whisper_gpu.server.refusals import Refusal
from whisper_gpu.server.service import Service
from whisper_gpu.server.webservice import AsrRoute, LanguageRoute

_BASES = ("/v1", "/openai/v1", "/openai/deployments/{deployment}")  # OpenAI's, and Azure's two
_TASKS = {"transcriptions": "transcribe", "translations": "translate"}
_PAGE_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; media-src blob:; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def create_app(service: Service) -> ASGIApp:
    settings, uploads, page = service.settings, _upload_routes(service), _page_routes()
    api = FastAPI(
        routes=[*uploads, *page, *page_routes(service)],
        openapi_url=None,  # its pages load their scripts from another site
        exception_handlers={Refusal: _refuse, HTTPException: _refuse},
    )
    open_paths = {"/health", *(route.path for route in page)}
    _add_routes(api, service, open_paths)
    app: ASGIApp = Guard(api, settings, open_paths)
    if settings.allow_origins:
        app = CORSMiddleware(
            app,
            settings.allow_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=["Retry-After", "Whisper-Warnings"],
        )
    return Meter(app, service, api.routes, labelled={route.path for route in uploads})


def _upload_routes(service: Service) -> list[Route]:
    endpoints: dict[str, ASGIApp] = {
        f"{base}/audio/{name}": RecordingRoute(service, task)
        for base in _BASES
        for name, task in _TASKS.items()
    }
    endpoints |= {"/asr": AsrRoute(service), "/detect-language": LanguageRoute(service)}
    return [Route(path, endpoint, methods=["POST"]) for path, endpoint in endpoints.items()]


def _add_routes(api: FastAPI, service: Service, open_paths: set[str]) -> None:
    """Each function's docstring is its summary in `/openapi.json`."""
    models, settings, started = service.models, service.settings, int(time.time())

    def describe(name: str) -> dict[str, Any]:
        served = models.find(name)
        about = {"id": name, "object": "model", "created": started, "owned_by": "whisper-gpu"}
        if model := served.model:
            about["languages"] = {code: LANGUAGES[code] for code in model.languages}
            about["can_translate"] = model.can_translate
        return about | {
            "loaded": served.is_loaded,
            "max_upload_mb": settings.max_upload_mb,
            "max_audio_seconds": settings.max_audio_seconds,
        }

    @api.get("/v1/models")
    async def list_models() -> dict[str, Any]:
        """Lists the models that are served, the default one first."""
        return {"object": "list", "data": [describe(name) for name in models.names]}

    @api.get("/v1/models/{name:path}")
    async def retrieve_model(name: str) -> dict[str, Any]:
        """Describes one model."""
        return describe(name)

    @api.websocket("/v1/audio/live")
    async def live(socket: WebSocket) -> None:
        await caption(service, socket)

    @api.get("/v1/audio/live", include_in_schema=False)
    async def live_without_upgrade() -> None:
        message = "this is a WebSocket: connect with ws://, and let any proxy pass on Upgrade"
        raise Refusal(400, "not_a_websocket", message)

    @api.api_route("/health", methods=["GET", "HEAD"])
    async def health() -> dict[str, str]:
        """Answers 503 once the device has failed."""
        service.health.require()
        return {"status": "ok"}

    @api.get("/openapi.json")
    async def describe_api() -> dict[str, Any]:
        """Gives this document."""
        return openapi.document(api.routes, settings, open_paths)

    @api.get("/metrics")
    async def metrics() -> Response:
        """Gives the metrics, in Prometheus's text format."""
        return Response(generate_latest(service.registry), media_type=CONTENT_TYPE_LATEST)


def _page_routes() -> list[Route]:
    routes = []
    for file in (resources.files(__package__) / "page").iterdir():
        if media_type := _PAGE_TYPES.get(PurePath(file.name).suffix):
            path = "/" if file.name == "index.html" else f"/page/{file.name}"
            routes.append(_constant(path, file.read_bytes(), media_type))
    return routes


def _constant(path: str, content: bytes, media_type: str) -> Route:
    async def answer(request: Request) -> Response:
        return Response(content, headers=_PAGE_HEADERS, media_type=media_type)

    return Route(path, answer)


async def _refuse(request: Request, error: Any) -> Response:
    if isinstance(error, Refusal):
        return error.response()
    message = f"there is no {request.method} {request.url.path}: the API's base URL ends in /v1"
    response = Refusal(error.status_code, "unknown_url", message).response()
    response.headers.update(error.headers or {})
    return response
