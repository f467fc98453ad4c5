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
from whisper_gpu.server.access import Guard
from whisper_gpu.server.captions import caption
from whisper_gpu.server.fields import check_model
from whisper_gpu.server.page_routes import page_routes
from whisper_gpu.server.recordings import RecordingRoute
from whisper_gpu.server.refusals import Refusal
from whisper_gpu.server.service import Meter, Service

_TASKS = {"/v1/audio/transcriptions": "transcribe", "/v1/audio/translations": "translate"}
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
    settings, page = service.settings, _page_routes()
    uploads = [
        Route(path, RecordingRoute(service, task), methods=["POST"])
        for path, task in _TASKS.items()
    ]
    api = FastAPI(
        routes=[*uploads, *page, *page_routes(service)],
        openapi_url=None,  # its pages load their scripts from another site
        exception_handlers={Refusal: _refuse, HTTPException: _refuse},
    )
    _add_routes(api, service)
    app: ASGIApp = Guard(api, settings, open_paths={"/health", *(route.path for route in page)})
    if settings.allow_origins:
        app = CORSMiddleware(
            app,
            settings.allow_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=["Retry-After", "Whisper-Warnings"],
        )
    return Meter(app, service.registry, paths=_TASKS)


def _add_routes(api: FastAPI, service: Service) -> None:
    model, settings, started = service.model, service.settings, int(time.time())

    def describe(name: str) -> dict[str, Any]:
        return {
            "id": name,
            "object": "model",
            "created": started,
            "owned_by": "whisper-gpu",
            "languages": {code: LANGUAGES[code] for code in model.languages},
            "can_translate": model.can_translate,
            "max_upload_mb": settings.max_upload_mb,
            "max_audio_seconds": settings.max_audio_seconds,
        }

    @api.get("/v1/models")
    async def list_models() -> dict[str, Any]:
        return {"object": "list", "data": [describe(name) for name in service.model_names]}

    @api.get("/v1/models/{name:path}")
    async def retrieve_model(name: str) -> dict[str, Any]:
        check_model(name, service.model_names)
        return describe(name)

    @api.websocket("/v1/audio/live")
    async def live(socket: WebSocket) -> None:
        await caption(service, socket)

    @api.get("/v1/audio/live")
    async def live_without_upgrade() -> None:
        message = "this is a WebSocket: connect with ws://, and let any proxy pass on Upgrade"
        raise Refusal(400, "not_a_websocket", message)

    @api.api_route("/health", methods=["GET", "HEAD"])
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @api.get("/metrics")
    async def metrics() -> Response:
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
