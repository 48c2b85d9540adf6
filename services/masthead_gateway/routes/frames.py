"""Routes for whole frames: live previews, evidence, and the objects that operators report in them."""

from base64 import b64encode
from typing import Annotated

from fastapi import Depends, HTTPException

from masthead_gateway.routes.dependencies import ApiContext, Context, Operator, create_router
from masthead_gateway.schemas import (
    AlertSchema,
    ObjectRequest,
    PreviewBoxSchema,
    PreviewSchema,
    PreviewsRequest,
    VerdictRequest,
    to_box_schema,
)
from masthead_gateway.state.validation import remove_invalid_fields
from masthead_gateway.verdicts.decisions import append_verdict, create_verdict, to_alert_schema
from masthead_gateway.verdicts.operator_alerts import create_drawn_event, create_operator_alert, to_last_known
from masthead_shared.frames.previews import LARGE_PX, SMALL_PX
from masthead_shared.geometry.boxes import Box
from masthead_shared.tracks.enum_names import EVIDENCE
from masthead_shared.v1 import geometry_pb2
from masthead_shared.v1.console_pb2 import JournalEntry, Preview
from masthead_shared.v1.tracks_pb2 import TrackEvent

router = create_router()


def _get_frame(flight_id: str, sequence: int, context: Context) -> Preview:
    if (frame := context.evidence.get(flight_id, sequence)) is None:
        raise HTTPException(404, "This frame is not stored.")
    return remove_invalid_fields(frame)


RequestedFrame = Annotated[Preview, Depends(_get_frame)]


@router.post("/pictures")
def get_previews(request: PreviewsRequest, context: Context) -> list[PreviewSchema]:
    """Return the latest keyframe and boxes of each flight. Previews are generated only while requested."""
    options = request.flights
    widths_px = {run_id: LARGE_PX if options[run_id].large else SMALL_PX for run_id in options}
    return [
        _to_preview_schema(remove_invalid_fields(preview))
        for preview in context.previews.request_previews(widths_px)
        if (header := preview.update.header).sequence > options[header.run_id].after
    ]


@router.get("/flights/{flight_id}/frames/{sequence}")
def get_frame(frame: RequestedFrame) -> PreviewSchema:
    """Return a stored frame and its boxes. An alert's frame has its `flight_id` and `sequence`."""
    return _to_preview_schema(frame)


@router.post("/flights/{flight_id}/frames")
def capture_frame(flight_id: str, context: Context, _: Operator) -> PreviewSchema:
    """Store the flight's latest preview, so that an object in it can be reported. Operators only."""
    previews = context.previews.request_previews({flight_id: LARGE_PX})
    if not previews:
        raise HTTPException(404, "This flight has no current frame.")
    sequence = previews[0].update.header.sequence
    if context.evidence.get(flight_id, sequence) is None:
        context.evidence.put(previews[0])
    return _to_preview_schema(_get_frame(flight_id, sequence, context))


@router.post("/flights/{flight_id}/frames/{sequence}/alerts", status_code=201)
def report_object(
    frame: RequestedFrame, request: ObjectRequest, context: Context, operator: Operator
) -> AlertSchema:
    """Create a confirmed alert for a drawn box, or for a track in the frame. Operators only."""
    with context.verdict_lock:
        entries = []
        if request.box:
            event = _create_event_for_box(frame, request.box, request.label, context)
            entries.append(JournalEntry(last_known=to_last_known(frame, event)))
        else:
            event = _find_event(frame, request.track_id)
        alert = create_operator_alert(frame, event)
        alert = context.state.get_alert(alert.id) or alert
        confirmation = VerdictRequest(decision="confirmed", label=request.label)
        verdict = append_verdict(
            context.state.get_verdict(alert.id),
            create_verdict(alert, confirmation, operator.name, context.person_labels),
        )
        context.save_entries(JournalEntry(verdict=verdict), *entries)
    return to_alert_schema(alert, verdict)


def _create_event_for_box(
    frame: Preview, requested_box: tuple[float, float, float, float], label: str, context: ApiContext
) -> TrackEvent:
    header, (x, y, width, height) = frame.update.header, requested_box
    box = Box.from_message(geometry_pb2.Box(x=x, y=y, width=width, height=height))
    if (
        min(width, height) < 1
        or box.compute_fraction_inside(Box.from_frame_size(header.width, header.height)) < 0.99
    ):
        raise HTTPException(422, f"`box` must be 1 px or larger, and inside {header.width}x{header.height}.")
    alerts = (record.alerts[0] for record in context.state.list_records())
    numbers = [alert.track_number for alert in alerts if alert.header.run_id == header.run_id]
    return create_drawn_event(frame, box.to_message(), numbers, is_person=label in context.person_labels)


def _find_event(frame: Preview, track_id: str) -> TrackEvent:
    for event in _list_visible_events(frame):
        if event.track_id == track_id:
            return event
    raise HTTPException(404, "This frame has no such track.")


def _list_visible_events(frame: Preview) -> list[TrackEvent]:
    time_s = frame.update.header.time_s
    return [event for event in frame.update.events if event.points and event.points[-1].time_s == time_s]


def _to_preview_schema(preview: Preview) -> PreviewSchema:
    header = preview.update.header
    marks = [
        PreviewBoxSchema(
            track_id=event.track_id,
            number=event.number,
            label=event.label,
            box=to_box_schema(event.points[-1].box),
            evidence=EVIDENCE[event.points[-1].evidence],
        )
        for event in _list_visible_events(preview)
    ]
    return PreviewSchema(
        flight_id=header.run_id,
        sequence=header.sequence,
        time_s=header.time_s,
        width=header.width,
        height=header.height,
        jpeg=b64encode(preview.jpeg).decode(),
        marks=marks,
    )
