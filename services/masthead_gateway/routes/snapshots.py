"""Routes for the caller's session and the current state."""

import asyncio
import time
from collections.abc import AsyncIterator

from fastapi.responses import JSONResponse, Response, StreamingResponse

from masthead_gateway.feeds.geojson import to_feature_collection
from masthead_gateway.routes.dependencies import Caller, Context, create_router
from masthead_gateway.schemas import ChangesSchema, SessionSchema

POLL_INTERVAL_S, HEARTBEAT_INTERVAL_S = 0.05, 1.0
_EVENT_STREAM_CONTENT = {"text/event-stream": {"schema": {"$ref": "#/components/schemas/ChangesSchema"}}}

router = create_router()


@router.get("/session")
async def get_session(context: Context, caller: Caller) -> SessionSchema:
    """Return the caller's name and role, and the page's settings."""
    settings = context.settings
    return caller.model_copy(
        update={
            **settings.model_dump(include={"tile_url", "tile_credit", "drift_m_s"}),
            "person_labels": list(context.person_labels),
            "labels": list(settings.labels),
            "review": context.is_review,
        }
    )


@router.get("/snapshot")
def get_snapshot(context: Context) -> ChangesSchema:
    """Return all flights, tracks, alerts and areas."""
    return context.state.get_changes()[0]


@router.get(
    "/snapshot.geojson", response_class=Response, responses={200: {"content": {"application/geo+json": {}}}}
)
def get_geojson(context: Context) -> Response:
    """Return tracks, flights, searched areas and zones as a GeoJSON FeatureCollection."""
    snapshot, _ = context.state.get_changes()
    return JSONResponse(to_feature_collection(snapshot), media_type="application/geo+json")


@router.get("/changes", response_class=StreamingResponse, responses={200: {"content": _EVENT_STREAM_CONTENT}})
async def stream_changes(context: Context) -> Response:
    """Stream a snapshot and then updates as server-sent events. An event is sent at least once a second."""

    async def generate_events() -> AsyncIterator[str]:
        revision, sent_s = None, 0.0
        while not context.shutdown.is_set():
            changes, latest_revision = context.state.get_changes(revision)
            if latest_revision != revision or time.monotonic() - sent_s > HEARTBEAT_INTERVAL_S:
                revision, sent_s = latest_revision, time.monotonic()
                yield f"data: {changes.model_dump_json()}\n\n"
            await asyncio.sleep(POLL_INTERVAL_S)

    return StreamingResponse(
        generate_events(), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"}
    )
