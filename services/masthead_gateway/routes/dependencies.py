"""The dependencies of the route handlers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from threading import Event, Lock
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request
from fastapi.security import HTTPBearer

from masthead_gateway.schemas import SessionSchema
from masthead_gateway.settings import GatewaySettings
from masthead_gateway.state.store import GatewayState
from masthead_gateway.verdicts.journal import Journal
from masthead_shared.errors import MastheadError
from masthead_shared.frames.evidence import EvidenceStore
from masthead_shared.frames.previews import PreviewStore
from masthead_shared.stage import FORMAT_VERSION
from masthead_shared.v1.alerts_pb2 import Alert
from masthead_shared.v1.console_pb2 import JournalEntry


@dataclass
class ApiContext:
    settings: GatewaySettings
    state: GatewayState
    journal: Journal
    previews: PreviewStore
    evidence: EvidenceStore
    person_labels: Sequence[str]
    is_review: bool = False
    shutdown: Event = field(default_factory=Event)
    verdict_lock: Lock = field(default_factory=Lock)
    """Held from reading an alert's verdict until its replacement is stored."""

    def save_entries(self, *entries: JournalEntry) -> None:
        for entry in entries:
            entry.format_version = FORMAT_VERSION
        try:
            self.journal.save(entries)
        except MastheadError as error:
            raise HTTPException(503, str(error)) from error


def create_router() -> APIRouter:
    # AuthMiddleware checks tokens. HTTPBearer only adds the scheme to the OpenAPI document.
    return APIRouter(prefix="/api/v1", dependencies=[Depends(HTTPBearer(auto_error=False))])


async def _get_context(request: Request) -> ApiContext:
    context: ApiContext = request.app.state.context
    return context


async def _get_caller(request: Request) -> SessionSchema:
    session: SessionSchema = request.state.session
    return session


Context = Annotated[ApiContext, Depends(_get_context)]
Caller = Annotated[SessionSchema, Depends(_get_caller)]


async def _get_operator(caller: Caller) -> SessionSchema:
    if caller.role != "operator":
        raise HTTPException(403, "Viewers cannot give verdicts. Sign in as an operator.")
    return caller


async def _get_alert(alert_id: str, context: Context) -> Alert:
    if (alert := context.state.get_alert(alert_id)) is None:
        raise HTTPException(404, "There is no such alert.")
    return alert


Operator = Annotated[SessionSchema, Depends(_get_operator)]
RequestedAlert = Annotated[Alert, Depends(_get_alert)]
