"""Runs the gateway in this process, for `masthead run --console` and `masthead review`."""

import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from threading import Event, Lock

from masthead.review.results import SavedResults, SourceEvidenceStore
from masthead.settings import Settings
from masthead_gateway.gateway import Gateway
from masthead_gateway.routes.dependencies import ApiContext
from masthead_gateway.settings import CotSettings
from masthead_gateway.state.store import GatewayState
from masthead_gateway.verdicts.journal import FileJournal, Journal
from masthead_gateway.verdicts.replays import ReplayMatcher
from masthead_shared.errors import MastheadError
from masthead_shared.frames.evidence import EvidenceStore, FileEvidenceStore
from masthead_shared.frames.previews import MemoryPreviewStore
from masthead_shared.geolocation.zones import read_zones
from masthead_shared.runners.previews import PreviewingStage
from masthead_shared.stage import Job, Output, Stage
from masthead_shared.v1.alerts_pb2 import Alert
from masthead_shared.v1.tracks_pb2 import TrackUpdate

JOURNAL_NAME, EVIDENCE_DIRECTORY = "console.jsonl", ".console-frames"
MAX_PAUSE_S = 1.5
"""The maximum wait for a gap in a recording."""


def create_gateway_state(settings: Settings) -> GatewayState:
    zones_file = settings.fuser.zones_file
    return GatewayState(settings.gateway, read_zones(zones_file) if zones_file else ())


def to_review_settings(settings: Settings) -> Settings:
    """Finished results do not expire, do not drift, and are not sent to any feed."""
    overrides = {"keep_h": math.inf, "drift_m_s": 0, "webhook_url": None}
    gateway = settings.gateway.model_copy(update=overrides)
    return settings.model_copy(update={"gateway": gateway, "cot": CotSettings()})


class Console:
    """A pipeline observer that feeds the gateway. `serve_console` creates it."""

    def __init__(
        self, settings: Settings, state: GatewayState, journal: Journal, evidence: EvidenceStore, stop: Event
    ) -> None:
        self.state, self.journal, self.evidence = state, journal, evidence
        self.previews, self.replay_matcher = MemoryPreviewStore(), ReplayMatcher(state)
        self.verdict_lock = Lock()
        self.link = ""
        self.server: Future[None] = Future()
        self._is_paced, self._stop = settings.gateway.pace_recordings, stop

    def wrap_fuser(self, fuser: Stage) -> Stage:
        previewing = PreviewingStage(fuser, self.previews, self.evidence)
        return _PacedStage(previewing, self._stop) if self._is_paced else previewing

    def handle_message(self, message: TrackUpdate | Alert) -> None:
        if isinstance(message, Alert) and self.replay_matcher.find_earlier_alert(message):
            # If saving fails, the alert is applied as a new one, and the gateway's save loop logs the error.
            with self.verdict_lock, suppress(MastheadError):
                self.journal.save(self.replay_matcher.list_replacement_entries(message))
        self.state.apply(message)


@contextmanager
def serve_console(
    settings: Settings,
    output_directory: Path,
    stop: Event,
    saved_results: Sequence[SavedResults] = (),
    *,
    is_review: bool = False,
) -> Iterator[Console]:
    """Serve the console, with its journal in `output_directory`. `saved_results` provide their own frames."""
    state, shutdown = create_gateway_state(settings), Event()
    with (
        closing(FileJournal(output_directory / JOURNAL_NAME, state)) as journal,
        ThreadPoolExecutor(1, "masthead-console") as executor,
    ):
        frame_files = FileEvidenceStore(
            output_directory / EVIDENCE_DIRECTORY, settings.gateway.evidence_bytes
        )
        console = Console(settings, state, journal, SourceEvidenceStore(frame_files, saved_results), stop)
        context = ApiContext(
            settings.gateway,
            state,
            journal,
            console.previews,
            console.evidence,
            settings.fuser.person_labels,
            is_review,
            verdict_lock=console.verdict_lock,
        )
        gateway = Gateway(context, settings.cot)
        console.link, console.server = gateway.link, executor.submit(gateway.run, shutdown)
        try:
            yield console
        finally:
            shutdown.set()
    console.server.result()


class _PacedStage:
    """Limits a recording to real-time speed without changing the results."""

    def __init__(self, stage: Stage, stop: Event) -> None:
        self._stage, self._stop = stage, stop
        self.name, self.version, self.frame_requirement = stage.name, stage.version, stage.frame_requirement
        self._deadline_s = 0.0

    def process(self, jobs: Sequence[Job]) -> Sequence[Output]:
        for job in jobs:
            header = job.segment.header
            if header.replay and job.segment.frames:
                step_s = min(header.time_s - job.state.time_s, MAX_PAUSE_S + 1 / header.frame_rate)
                self._deadline_s = max(self._deadline_s + step_s, time.monotonic())
                self._stop.wait(self._deadline_s - time.monotonic())
        return self._stage.process(jobs)
