"""Runs a simulated flight through a cluster, and checks the tracks against its ground truth."""

import secrets
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from threading import Event, Thread

from masthead.client import Client, ClusterError
from masthead.remote.watch import Watch
from masthead_loadtest.polling import wait_until
from masthead_loadtest.simulator.flight import Flight
from masthead_loadtest.simulator.recording import write_flight
from masthead_loadtest.simulator.scenario import Scenario, Target
from masthead_shared.errors import MastheadError
from masthead_shared.v1.streams_pb2 import STREAM_STATE_ENDED, StreamStatus
from masthead_shared.v1.tracks_pb2 import TrackUpdate

SCENARIO = Scenario(
    seed=1,
    width=640,
    height=360,
    fps=10,
    duration_s=4,
    camera="hover",
    height_m=60,
    sea_state=0.1,
    glint=0,
    targets=(Target(kind="boat", variant="cruiser", course_deg=70),),
)
"""It must not raise a person alert, which would stay on the console until an operator closed it."""
_REMOVE_TIMEOUT_S = 5


def run_selftest(client: Client, timeout_s: float, stop: Event) -> str:
    """Return a summary of the passed test, or raise MastheadError."""
    client.streams()  # Fails on a wrong address or token before the video is rendered.
    flight = Flight(SCENARIO)
    with tempfile.TemporaryDirectory() as directory:
        video = write_flight(flight, Path(directory, "flight"))
        with client.upload(video) as upload_id:
            added_stream = client.add_stream(f"selftest-{secrets.token_hex(3)}", upload_id=upload_id)
    status = StreamStatus(detail="no ingest replica has acquired the stream")
    is_tracked = False
    analyzed_count = 0
    try:
        with closing(client.watch_run(added_stream)) as watch, _close_on_timeout(watch, timeout_s, stop):
            for message in watch:
                if isinstance(message, StreamStatus):
                    status = message
                elif isinstance(message, TrackUpdate):
                    is_tracked |= _is_on_target(message, flight)
                    analyzed_count = message.frames_analysed
    finally:
        if status.state != STREAM_STATE_ENDED:
            with suppress(ClusterError):
                client.remove_stream(
                    added_stream.record.stream, added_stream.record.run_id, _REMOVE_TIMEOUT_S
                )
    if status.state != STREAM_STATE_ENDED or analyzed_count < len(flight):
        raise MastheadError(
            f"Only {analyzed_count} of the simulated flight's {len(flight)} frames were analysed "
            f"({status.detail or 'the stages are slow, or lose frames'}). Run `masthead status`."
        )
    if not is_tracked:
        raise MastheadError(
            "The simulated flight was analysed, but no track followed its boat. "
            "Check the models, and the settings of the scorer, the detector and the fuser."
        )
    return f"Passed: {analyzed_count} simulated frames were analysed, and a track followed the boat."


def _is_on_target(update: TrackUpdate, flight: Flight) -> bool:
    return any(
        x <= point.box.x + point.box.width / 2 <= x + width
        and y <= point.box.y + point.box.height / 2 <= y + height
        for event in update.events
        for point in event.points
        for x, y, width, height in (truth.box for truth in flight.truth(point.frame))
    )


@contextmanager
def _close_on_timeout(watch: Watch, timeout_s: float, stop: Event) -> Iterator[None]:
    done = Event()

    def close_when_due() -> None:
        with suppress(TimeoutError):
            wait_until(lambda: done.is_set() or stop.is_set(), timeout_s, interval_s=0.2)
        watch.close()

    Thread(target=close_when_due, daemon=True).start()
    try:
        yield
    finally:
        done.set()
