import numpy as np
import pytest

from masthead.settings import Settings
from masthead.stages import TRACKING_STAGES, build_stage
from masthead_ingest.segmenter import create_run_header, segment_recording
from masthead_ingest.sources.factory import open_source
from masthead_loadtest.simulator.flight import Flight
from masthead_loadtest.simulator.recording import write_flight
from masthead_loadtest.simulator.scenario import Scenario, Target
from masthead_shared.frames.store import MemoryFrameStore
from masthead_shared.geometry import boxes
from masthead_shared.service_names import STAGES
from masthead_shared.stage import apply_segments
from masthead_shared.v1.segment_pb2 import Segment
from masthead_shared.v1.state_pb2 import StageState
from masthead_shared.v1.tracks_pb2 import EVIDENCE_PREDICTED, TrackUpdate

SETTINGS = Settings()


def ingest_flight(flight, directory, store):
    source = open_source(write_flight(flight, directory), SETTINGS.ingest)
    return list(segment_recording(source, create_run_header("flight"), store, SETTINGS.ingest))


def run_stages(batches, store, stage_names=STAGES, after_batch=lambda states: None):
    """Return the public messages. If `after_batch` returns true, all stages are rebuilt from their state."""
    stages, states, published = [build_stage(name, SETTINGS) for name in stage_names], {}, []
    for batch in batches:
        messages = [Segment.FromString(segment.SerializeToString()) for segment in batch]
        for stage in stages:
            messages = apply_segments(stage, messages, states.setdefault(stage.name, {}), store)
        published += messages
        if after_batch(states):
            stages = [build_stage(name, SETTINGS) for name in stage_names]
    return published


def list_events(messages):
    return [event for message in messages if isinstance(message, TrackUpdate) for event in message.events]


@pytest.fixture(scope="module")
def two_runs(tmp_path_factory):
    store = MemoryFrameStore()
    flights = [
        Flight(Scenario(seed=seed, width=640, height=360, duration_s=4, swimmers=3, boats=1))
        for seed in (3, 4)
    ]
    return [
        ingest_flight(flight, tmp_path_factory.mktemp("run") / "flight", store) for flight in flights
    ], store


def test_saving_and_restoring_every_stage_at_every_segment_changes_nothing(two_runs):
    def reload_states(states):
        for by_run in states.values():
            for run_id, state in by_run.items():
                by_run[run_id] = StageState.FromString(state.SerializeToString())
        return True

    (segments, _), store = two_runs
    expected = run_stages([[segment] for segment in segments], store)
    assert len({event.track_id for event in list_events(expected)}) >= 3
    assert run_stages([[segment] for segment in segments], store, after_batch=reload_states) == expected


def test_batching_with_another_stream_and_duplicates_change_nothing(two_runs):
    (first, second), store = two_runs
    interleaved = [segment for pair in zip(first, second, strict=True) for segment in (*pair, pair[0])]
    batched = run_stages([interleaved[start : start + 7] for start in range(0, len(interleaved), 7)], store)
    expected = run_stages([[segment] for segment in first], store)
    assert [message for message in batched if message.header.run_id == first[0].header.run_id] == expected


def test_state_of_fifty_targets_is_under_500_kilobytes(tmp_path):
    flight = Flight(
        Scenario(seed=5, duration_s=2, swimmers=44, boats=2, floats=4, odd_objects=0, camera="hover")
    )
    store, sizes = MemoryFrameStore(), []
    segments = ingest_flight(flight, tmp_path / "flight", store)
    for segment in segments:
        for truth in flight.truth(segment.frames[-1].index) if segment.frames else []:
            segment.detections.add(box=boxes.to_message(truth.box), label=truth.label, score=0.9)

    def record_state_size(states):
        sizes.append(sum(state.ByteSize() for by_run in states.values() for state in by_run.values()))

    published = run_stages([[segment] for segment in segments], store, TRACKING_STAGES, record_state_size)
    assert len({event.track_id for event in list_events(published)}) >= 50
    assert max(sizes) < 500_000


def test_weaving_swimmer_is_measured_between_keyframes(tmp_path):
    swimmer = Target(kind="swimmer", variant="life-jacket", weave_m=0.8, weave_hz=1.5)
    flight = Flight(Scenario(seed=6, duration_s=3, camera="hover", targets=(swimmer,)))
    store = MemoryFrameStore()
    published = run_stages(
        [[segment] for segment in ingest_flight(flight, tmp_path / "flight", store)], store
    )
    points = [point for event in list_events(published) if event.number == 1 for point in event.points]
    assert [point.frame for point in points] == list(range(90))
    assert EVIDENCE_PREDICTED not in {point.evidence for point in points}

    truth = np.array([flight.truth(index)[0].center_px for index in range(90)])
    errors = boxes.compute_centers(boxes.to_array(point.box for point in points)) - truth
    interpolated = np.array([np.interp(range(90), range(0, 90, 6), axis[::6]) for axis in truth.T]).T
    # A box's center has a constant offset from the body's, so only the error's variation is compared.
    assert errors.std(axis=0).max() < (interpolated - truth)[:85].std(axis=0).max() / 3
