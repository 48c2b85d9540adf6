"""Tracks a recording on a cluster: uploads it, adds a stream and yields the run's messages."""

import secrets
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from threading import Event, Thread

from grpc import StatusCode

from masthead.client import Client, ClusterError
from masthead.remote.watch import Watch, restore_publication_order
from masthead.settings import Settings
from masthead.stages import SEARCH_STAGES
from masthead.workflows.reporter import Reporter
from masthead_ingest.cluster.stream_settings import CAMERA_SETTINGS, to_camera_message
from masthead_ingest.sources.recording import Recording
from masthead_shared.errors import MastheadError
from masthead_shared.service_names import STAGES
from masthead_shared.v1.alerts_pb2 import Alert
from masthead_shared.v1.ingest_service_pb2 import AddStreamResponse
from masthead_shared.v1.streams_pb2 import STREAM_STATE_NOT_LOOKING, StreamRecord, StreamStatus
from masthead_shared.v1.tracks_pb2 import TrackUpdate

_STALL_WARNING_DELAY_S = 10
_END_TIMEOUT_S = 10
_REMOVE_TIMEOUT_S = 5
_MAX_NAME_PREFIX_LENGTH = 190


def list_ignored_settings(settings: Settings) -> list[str]:
    """Return the names of the non-default settings that are not sent to a cluster."""
    changed = settings.model_dump(include={"runtime", "ingest", *STAGES}, exclude_defaults=True)
    names = [f"{section}.{name}" for section, fields in changed.items() for name in fields]
    return [name for name in names if name.removeprefix("ingest.") not in ("fps", *CAMERA_SETTINGS)]


@contextmanager
def upload_recording(client: Client, recording: Recording, stop: Event, reporter: Reporter) -> Iterator[str]:
    """Yield the upload id, and release the upload on exit. Setting `stop` aborts the transfer."""
    source, detections, telemetry = recording
    with ExitStack() as stack:
        with reporter.report_progress(f"{source.name}: sending MB") as update_progress:

            def on_progress(sent_bytes: int, total_bytes: int) -> None:
                if stop.is_set():
                    raise MastheadError(f"{source}: not started, because the command was stopped.")
                update_progress(completed=sent_bytes // 10**6, total=total_bytes // 10**6)

            upload_id = stack.enter_context(
                client.upload(source, detections=detections, telemetry=telemetry, progress=on_progress)
            )
        yield upload_id


@dataclass
class ClusterTracker:
    client: Client
    settings: Settings
    stop: Event
    reporter: Reporter

    def track_recording(self, recording: Recording, stream: str) -> Generator[TrackUpdate | Alert]:
        """The upload is released immediately, so it is deleted with the run even if this process dies."""
        source, warn = recording.source, self.reporter.report_warning
        with upload_recording(self.client, recording, self.stop, self.reporter) as upload_id:
            response = self._add_stream(stream, upload_id)
        watch = self.client.watch_run(response, lambda error: warn(f"{error} Trying again."))
        with closing(watch), self._remove_on_abort(response.record, watch):
            has_started, last_active_s = False, time.monotonic()
            for message in restore_publication_order(watch):
                if not isinstance(message, StreamStatus):
                    if not has_started and isinstance(message, TrackUpdate) and _has_failed_to_start(message):
                        raise MastheadError(f"{source}: the cluster did not play it: {message.end.detail}")
                    has_started = True
                    for name in SEARCH_STAGES if recording.detections else ():
                        message.header.versions.pop(name, None)  # These stages only forwarded the segments.
                    yield message
                elif message.state != STREAM_STATE_NOT_LOOKING:
                    last_active_s = time.monotonic()
                elif time.monotonic() - last_active_s > _STALL_WARNING_DELAY_S:
                    warn(f"{stream}: the cluster is not looking: {message.detail}.")
                    last_active_s = float("inf")
            if not has_started:
                raise MastheadError(f"{source}: the run ended before the cluster had analysed any frame.")

    def _add_stream(self, stream: str, upload_id: str) -> AddStreamResponse:
        """If another client already uses the name `stream`, retry with a random suffix."""
        ingest = self.settings.ingest
        add = partial(
            self.client.add_stream, upload_id=upload_id, fps=ingest.fps, camera=to_camera_message(ingest)
        )
        try:
            return add(stream)
        except ClusterError as error:
            if error.code is not StatusCode.ALREADY_EXISTS:
                raise
        return add(f"{stream[:_MAX_NAME_PREFIX_LENGTH]}-{secrets.token_hex(3)}")

    def _remove_stream(self, record: StreamRecord) -> None:
        try:
            self.client.remove_stream(record.stream, record.run_id, _REMOVE_TIMEOUT_S)
        except ClusterError as error:
            if error.code is not StatusCode.NOT_FOUND:
                self.reporter.report_warning(
                    f"{record.stream}: may still be playing. Use `masthead streams remove`."
                )

    @contextmanager
    def _remove_on_abort(self, record: StreamRecord, watch: Watch) -> Iterator[None]:
        """Remove the stream if the block raises, or if `stop` is set, which then also ends `watch`."""
        finished = Event()

        def remove_when_stopped() -> None:
            while not finished.wait(0.1):
                if self.stop.is_set():
                    self._remove_stream(record)
                    finished.wait(_END_TIMEOUT_S)
                    watch.close()
                    return

        thread = Thread(target=remove_when_stopped, daemon=True)
        thread.start()
        try:
            yield
        except BaseException:
            self._remove_stream(record)
            raise
        finally:
            finished.set()
            thread.join()


def _has_failed_to_start(first_update: TrackUpdate) -> bool:
    return first_update.end.partial and not first_update.frames_analysed
