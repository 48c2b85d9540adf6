"""A scalable workload for each code path. Each prepares its input, and yields the call to be timed."""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

import masthead
from masthead.client import Client
from masthead.evaluation.tracks import evaluate_saved_tracks
from masthead.outputs.run_writer import RunWriter
from masthead.outputs.scan_writer import ScanWriter
from masthead.pipeline import Pipeline, SearchedImage
from masthead.serving.services import add_direct_servicers, create_direct_runner
from masthead.settings import Settings
from masthead.stages import SEARCH_STAGES, build_stage
from masthead_evaluation.images import EvaluatedImage
from masthead_evaluation.metrics.detection import score_detections
from masthead_evaluation.metrics.first_occurrence import score_anomalies
from masthead_evaluation.sequences import read_sequence
from masthead_evaluation.servicer import EvaluationServicer
from masthead_gateway.schemas import VerdictRequest
from masthead_gateway.state.store import GatewayState
from masthead_gateway.verdicts.decisions import create_verdict
from masthead_ingest.telemetry.discovery import read_log
from masthead_ingest.telemetry.timeline import TelemetryTimeline
from masthead_loadtest.benchmarks import inputs, search_pattern
from masthead_loadtest.scripted import KEYFRAME_INTERVAL_S, ScriptedFlight, ScriptedTarget
from masthead_loadtest.simulator.flight import Flight
from masthead_loadtest.simulator.scenario import Scenario
from masthead_shared.arrays import Pixels
from masthead_shared.datasets.labels import LabeledObject
from masthead_shared.rpc.server import GrpcServer
from masthead_shared.v1.alerts_pb2 import Alert
from masthead_shared.v1.console_pb2 import JournalEntry
from masthead_shared.v1.evaluation_service_pb2_grpc import add_EvaluationServiceServicer_to_server
from masthead_shared.v1.tracks_pb2 import TrackUpdate

TimedCall = Callable[[], object]
Workload = Callable[[int], AbstractContextManager[TimedCall]]

_SETTINGS = Settings.model_validate({"runtime": {"device": "cpu"}, "grpc": {"port": 0}})
_PHOTO_SCENARIO = Scenario(seed=104, width=2000, height=1000, duration_s=1)
_CLIP_SCENARIO = Scenario(seed=105, width=1280, height=720, duration_s=1, camera="hover")
_TARGET_COUNT = 10


@contextmanager
def prepare_score_call(megapixels: int) -> Iterator[TimedCall]:
    jpeg = _create_jpeg(megapixels)
    with _open_client() as client:
        yield lambda: client.score(jpeg)


@contextmanager
def prepare_detect_call(megapixels: int) -> Iterator[TimedCall]:
    jpeg = _create_jpeg(megapixels)
    with _open_client() as client:
        yield lambda: client.detect(jpeg)


@contextmanager
def prepare_follow_call(frame_count: int) -> Iterator[TimedCall]:
    flight = Flight(_CLIP_SCENARIO)
    forward_frames = [
        (flight.picture(index), [truth.box for truth in flight.truth(index)]) for index in range(6)
    ]

    def follow_frames() -> None:
        with client.follow() as follower:
            for index, (rgb, boxes) in zip(
                range(frame_count), itertools.cycle(forward_frames + forward_frames[::-1])
            ):
                follower.step(rgb, index / _CLIP_SCENARIO.fps, [] if index % 6 else boxes)

    with _open_client() as client:
        yield follow_frames


@contextmanager
def prepare_search_call(point_count: int) -> Iterator[TimedCall]:
    latents = np.random.default_rng(0).normal(size=(point_count, 16))

    def run_search() -> object:
        with client.search(latents) as remote:
            for query_index in range(20):
                if (index := remote.next_query()) is not None:
                    remote.label(index, "water" if query_index % 4 else "object")
            return remote.clusters()

    with _open_client() as client:
        yield run_search


@contextmanager
def prepare_score_tracks_call(duration_s: int) -> Iterator[TimedCall]:
    with _create_saved_run(duration_s) as directory, _open_client() as client:
        mot = (directory / "mot.txt").read_bytes()
        yield lambda: client.score_tracks(mot, mot)


@contextmanager
def prepare_track_api(duration_s: int) -> Iterator[TimedCall]:
    video = inputs.get_looped_video(inputs.get_simulated_video(_CLIP_SCENARIO), duration_s)
    yield lambda: list(masthead.track(video, settings={"runtime": {"device": "cpu"}}))


@contextmanager
def prepare_scan_api(photo_count: int) -> Iterator[TimedCall]:
    with _create_temporary_file("sea.jpg", _create_jpeg(2)) as photo:
        yield lambda: list(masthead.scan(*[photo] * photo_count, settings={"runtime": {"device": "cpu"}}))


@contextmanager
def prepare_run_evaluation(duration_s: int) -> Iterator[TimedCall]:
    with _create_saved_run(duration_s) as directory:
        yield lambda: evaluate_saved_tracks(read_sequence(directory / "mot.txt"), directory, _SETTINGS)


@contextmanager
def prepare_scan_evaluation(photo_count: int) -> Iterator[TimedCall]:
    segment, size = _scan_photo().segment, (_PHOTO_SCENARIO.width, _PHOTO_SCENARIO.height)
    objects = [LabeledObject(truth.label, truth.box) for truth in Flight(_PHOTO_SCENARIO).truth(0)]
    images = [
        EvaluatedImage(f"{n}.jpg", objects, segment.detections, segment.regions, size)
        for n in range(photo_count)
    ]
    yield lambda: (score_detections(images), score_anomalies(images))


def prepare_subtitle_parsing(duration_s: int) -> AbstractContextManager[TimedCall]:
    return _prepare_telemetry_parsing("flight.srt", search_pattern.generate_subtitles(duration_s).encode())


def prepare_csv_parsing(duration_s: int) -> AbstractContextManager[TimedCall]:
    return _prepare_telemetry_parsing("flight.csv", search_pattern.generate_csv(duration_s).encode())


def prepare_klv_parsing(duration_s: int) -> AbstractContextManager[TimedCall]:
    return _prepare_telemetry_parsing("flight.klv", search_pattern.generate_klv(duration_s))


@contextmanager
def prepare_long_run_output(duration_s: int, target_count: int = _TARGET_COUNT) -> Iterator[TimedCall]:
    messages = list(search_pattern.generate_messages(ScriptedFlight(), duration_s, target_count))
    with TemporaryDirectory() as directory:
        yield lambda: _write_run(Path(directory), messages)


def prepare_busy_run_output(target_count: int) -> AbstractContextManager[TimedCall]:
    return prepare_long_run_output(30, target_count)


@contextmanager
def prepare_scan_output(photo_count: int) -> Iterator[TimedCall]:
    scanned_image, paths = _scan_photo(), [Path(f"{number}.jpg") for number in range(photo_count)]

    def write_scan() -> None:
        with closing(ScanWriter(Path(directory), protect=paths)) as writer:
            for path in paths:
                writer.add_image(path, scanned_image.rgb, scanned_image.segment)

    with TemporaryDirectory() as directory:
        yield write_scan


def prepare_console_tracks(track_count: int) -> AbstractContextManager[TimedCall]:
    return _prepare_console_replay(lambda flight: search_pattern.generate_messages(flight, 10, track_count))


def prepare_console_search(duration_s: int) -> AbstractContextManager[TimedCall]:
    return _prepare_console_replay(lambda flight: search_pattern.generate_messages(flight, duration_s, 0))


def prepare_console_alerts(alert_count: int) -> AbstractContextManager[TimedCall]:
    """Every tenth alert is dismissed, which re-ranks the alerts that are similar to it."""

    def generate_messages(flight: ScriptedFlight) -> Iterator[Alert | JournalEntry]:
        for number in range(1, alert_count + 1):
            yield (alert := flight.create_alert(ScriptedTarget(number, "unknown", color=number % 96)))
            if number % 10 == 0:
                yield JournalEntry(
                    verdict=create_verdict(alert, VerdictRequest(decision="dismissed"), "operator")
                )

    return _prepare_console_replay(generate_messages, read_after=(Alert, JournalEntry))


@contextmanager
def _prepare_console_replay(
    script: Callable[[ScriptedFlight], Iterator[TrackUpdate | Alert | JournalEntry]],
    read_after: tuple[type, ...] = (TrackUpdate,),
) -> Iterator[TimedCall]:
    """Do the gateway's work for one browser on a simulated clock, serializing after `read_after` types."""
    now_s, messages = 1e9, []
    flight = ScriptedFlight(clock=lambda: now_s)
    for message in script(flight):
        messages.append((now_s, message))
        now_s += KEYFRAME_INTERVAL_S * isinstance(message, TrackUpdate)

    def replay_messages() -> None:
        nonlocal now_s
        board, revision = GatewayState(_SETTINGS.gateway, clock=lambda: now_s), None
        for message_time_s, message in messages:
            now_s = message_time_s
            board.apply(message)
            if isinstance(message, read_after):
                update, revision = board.get_changes(revision)
                update.model_dump_json()

    yield replay_messages


@contextmanager
def _prepare_telemetry_parsing(name: str, content: bytes) -> Iterator[TimedCall]:
    with _create_temporary_file(name, content) as path:
        yield lambda: TelemetryTimeline(_SETTINGS.ingest, read_log(path, _SETTINGS.ingest).readings)


@contextmanager
def _open_client() -> Iterator[Client]:
    """Yield a client of an in-process server whose models are loaded."""
    names = (*SEARCH_STAGES, "assist")
    rpc = GrpcServer((*names, "evaluation"), _SETTINGS.grpc)
    runner = create_direct_runner({name: build_stage(name, _SETTINGS) for name in names}, _SETTINGS)
    add_direct_servicers(rpc.server, names, runner)
    evaluation = EvaluationServicer(None, runner.compute_limiter, _SETTINGS.evaluation)  # type: ignore[arg-type]
    add_EvaluationServiceServicer_to_server(evaluation, rpc.server)
    rpc.server.start()
    try:
        with Client(f"127.0.0.1:{rpc.port}") as client:
            yield client
    finally:
        rpc.server.stop(0).wait()


@contextmanager
def _create_saved_run(duration_s: int) -> Iterator[Path]:
    with TemporaryDirectory() as directory:
        _write_run(
            Path(directory),
            list(search_pattern.generate_messages(ScriptedFlight(), duration_s, _TARGET_COUNT)),
        )
        yield Path(directory)


def _write_run(directory: Path, messages: list[TrackUpdate | Alert]) -> None:
    with closing(RunWriter(directory, source="flight.mp4")) as writer:
        for message in messages:
            writer.write(message)


@contextmanager
def _create_temporary_file(name: str, content: bytes) -> Iterator[Path]:
    with TemporaryDirectory() as directory:
        path = Path(directory, name)
        path.write_bytes(content)
        yield path


@cache
def _render_photo() -> Pixels:
    return Flight(_PHOTO_SCENARIO).picture(0)


def _create_jpeg(megapixels: int) -> bytes:
    """Tile the simulated photo to a size of `megapixels`, and encode it."""
    width = round(math.sqrt(megapixels / 2) * 1000) * 2
    tile_count = math.ceil(width / _PHOTO_SCENARIO.width)
    rgb = np.tile(_render_photo(), (tile_count, tile_count, 1))[: width // 2, :width]
    return cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes()


@cache
def _scan_photo() -> SearchedImage:
    with _create_temporary_file("sea.jpg", _create_jpeg(2)) as photo:
        (scanned_image,) = Pipeline(_SETTINGS).scan_images([photo])
    assert isinstance(scanned_image, SearchedImage)
    return scanned_image
