"""Routes for alerts, their verdicts and the exports."""

from typing import Annotated

from fastapi import HTTPException, Query
from fastapi.responses import Response

from masthead_gateway.routes.dependencies import Context, Operator, RequestedAlert, create_router
from masthead_gateway.schemas import AlertQuery, AlertSchema, VerdictRequest
from masthead_gateway.state.history import search_alerts
from masthead_gateway.verdicts.decisions import append_verdict, create_verdict, get_decision, get_verdict_id
from masthead_gateway.verdicts.table import export_verdict_table
from masthead_gateway.verdicts.training_set import export_training_set
from masthead_shared.v1.console_pb2 import JournalEntry

VERDICT_ID_HEADER = "Masthead-Verdict-Id"

router = create_router()


@router.get("/alerts")
def list_alerts(query: Annotated[AlertQuery, Query()], context: Context) -> list[AlertSchema]:
    """Search current and past alerts by time, area and class. The newest come first."""
    return search_alerts(context.state.list_records(), query)


@router.get(
    "/alerts/{alert_id}/picture", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}}
)
async def get_thumbnail(alert: RequestedAlert) -> Response:
    if not alert.picture_jpeg:
        raise HTTPException(404, "This alert has no picture.")
    return Response(alert.picture_jpeg, media_type="image/jpeg")


@router.put(
    "/alerts/{alert_id}/verdict",
    status_code=204,
    responses={409: {"description": "The alert's latest verdict is not `expected_verdict_id`."}},
)
def put_verdict(
    alert: RequestedAlert, request: VerdictRequest, context: Context, operator: Operator, response: Response
) -> None:
    """Add a verdict, and respond once it is stored, with its id in `Masthead-Verdict-Id`. Operators only."""
    with context.verdict_lock:
        previous = context.state.get_verdict(alert.id)
        if request.expected_verdict_id not in (None, get_verdict_id(previous)):
            decision = "restored" if get_decision(previous) == "new" else get_decision(previous)
            raise HTTPException(
                409, f"It was {decision} by {previous.operator if previous else 'nobody'} meanwhile."
            )
        verdict = append_verdict(
            previous, create_verdict(alert, request, operator.name, context.person_labels)
        )
        context.save_entries(JournalEntry(verdict=verdict))
    response.headers[VERDICT_ID_HEADER] = get_verdict_id(verdict)


@router.get("/verdicts.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
def get_verdicts_csv(context: Context) -> Response:
    """Return one CSV row for each verdict, including replaced ones."""
    return Response(export_verdict_table(context.state.list_records()), media_type="text/csv")


@router.get("/verdicts.zip", response_class=Response, responses={200: {"content": {"application/zip": {}}}})
def get_verdicts_zip(context: Context) -> Response:
    """Return the thumbnails of confirmed and dismissed objects as a COCO data set."""
    content = export_training_set(context.state.list_records(), next(iter(context.person_labels), "person"))
    return Response(content, media_type="application/zip")
