"""Assembles the HTTP application: the API's routes, the probes and the page's files."""

import json
from pathlib import Path

from fastapi import APIRouter, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse, Response

from masthead_gateway.access import Authenticator, AuthMiddleware
from masthead_gateway.routes import alerts, frames, snapshots
from masthead_gateway.routes.dependencies import ApiContext, Context
from masthead_gateway.schemas import FORMAT_VERSION

_STATIC_DIRECTORY = Path(__file__).parent / "static"
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

probes = APIRouter(default_response_class=PlainTextResponse)


@probes.get("/healthz")
async def get_health() -> str:
    """Liveness probe: succeeds while the gateway is serving."""
    return "ok"


@probes.get("/readyz", responses={503: {"description": "The gateway is still catching up."}})
async def get_readiness(context: Context) -> Response:
    """Readiness probe: succeeds once the gateway has read the messages published before it started."""
    return PlainTextResponse("catching up", 503) if context.state.catching_up else PlainTextResponse("ok")


async def _handle_validation_error(_: Request, error: RequestValidationError) -> Response:
    """The input is not echoed, because NaN, lone surrogates and deep nesting cannot be serialized."""
    details = [{key: detail[key] for key in ("type", "loc", "msg")} for detail in error.errors()]
    return Response(json.dumps({"detail": details}), 422, media_type="application/json")


def build_app(context: ApiContext, authenticator: Authenticator) -> AuthMiddleware:
    """Return the ASGI application. Static files contain no data, so they need no token."""
    app = FastAPI(
        title="Masthead gateway",
        version=str(FORMAT_VERSION),
        openapi_url="/api/v1/openapi.json",
        docs_url=None,
        redoc_url=None,
        exception_handlers={RequestValidationError: _handle_validation_error},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.context = context
    for router in snapshots.router, alerts.router, frames.router, probes:
        app.include_router(router)
    files = {
        f"/static/{path.name}": path for path in _STATIC_DIRECTORY.iterdir() if path.suffix in _MEDIA_TYPES
    }
    files["/"] = files.pop("/static/index.html")
    for route, path in files.items():
        app.add_route(route, Response(path.read_bytes(), media_type=_MEDIA_TYPES[path.suffix]), ["GET"])  # type: ignore[arg-type]
    return AuthMiddleware(app, authenticator, {*files, "/healthz", "/readyz"}, context.settings.tile_url)
