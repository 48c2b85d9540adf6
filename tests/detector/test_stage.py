"""The stage with the bundled weights, on simulated water."""

import numpy as np
import pytest

from masthead_detector.crops import plan_sweep_tiles
from masthead_detector.search import CropSearch
from masthead_detector.segmenter import bias_toward_water
from masthead_detector.settings import PAPER, DetectorSettings
from masthead_detector.stage import BUNDLED_MODEL, Detector
from masthead_loadtest.simulator.flight import Flight
from masthead_loadtest.simulator.scenario import Scenario, Target
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.frames.store import MemoryFrameStore
from masthead_shared.geometry import boxes
from masthead_shared.models.settings import RuntimeSettings
from masthead_shared.stage import Job, apply_segments
from masthead_shared.v1.header_pb2 import Header
from masthead_shared.v1.search_pb2 import Region
from masthead_shared.v1.segment_pb2 import FrameRef, Segment
from masthead_shared.v1.state_pb2 import StageState

NO_SWEEP = {"sweep_period_s": 1e6, "overview_period_s": 1e6}


def make_detector(engine="onnx", **settings):
    return Detector(DetectorSettings(**settings), RuntimeSettings(device="cpu", cpu_engine=engine))


def render_scene(targets):
    flight = Flight(
        Scenario(seed=5, width=960, height=540, duration_s=1, camera="hover", targets=tuple(targets))
    )
    return flight.picture(0), np.array([truth.box for truth in flight.truth(0)])


@pytest.fixture(scope="module")
def crowd():
    positions_m = [(east, north) for east in (-14, -7, 0, 7, 14) for north in (-8, -4, 0, 4, 8)]
    return render_scene(
        Target(kind="swimmer", variant="floating", east_m=east, north_m=north) for east, north in positions_m
    )


@pytest.fixture(scope="module")
def water():
    return render_scene([])[0]


def make_segments(images, store, run_id="run"):
    segments = []
    for index, rgb in enumerate(images):
        key = f"{run_id}/{index}"
        store.put({key: FrameBuffer.from_rgb(rgb)})
        header = Header(run_id=run_id, sequence=index, time_s=0.2 * index)
        segments.append(Segment(header=header, frames=[FrameRef(key=key)]))
    return segments


def run_stage(stage, images):
    store = MemoryFrameStore()
    return apply_segments(stage, make_segments(images, store), {}, store)


def find_detected(segment, truth, min_score=0.25):
    detected = boxes.to_array(item.box for item in segment.detections if item.score >= min_score)
    return boxes.compute_iou(truth, detected).max(axis=1, initial=0) > 0.4


def test_crowd_is_detected_without_duplicates_on_every_keyframe(crowd):
    rgb, truth = crowd
    for segment in run_stage(make_detector(**NO_SWEEP), [rgb] * 3):
        assert find_detected(segment, truth).all()
        assert [item.label for item in segment.detections if item.score >= 0.25] == ["swimmer"] * 25


def test_recent_detections_are_visited_in_turn_when_budget_is_low(crowd):
    rgb, truth = crowd
    stage = make_detector(recent_budget_px=10 * 96 * 96, second_look_budget_px=0, **NO_SWEEP)
    hits = np.array([find_detected(segment, truth) for segment in run_stage(stage, [rgb] * 13)[1:]])
    assert not hits.all()
    assert hits.reshape(2, 6, 25).any(axis=1).all()


def test_anomaly_is_inspected_before_sweep_reaches_it(crowd, water):
    rgb, truth = crowd
    store = MemoryFrameStore()
    segments = make_segments([water, rgb], store)
    segments[1].regions.append(Region(box=boxes.to_message(truth[7])))
    apply_segments(make_detector(**NO_SWEEP), segments, {}, store)
    assert np.flatnonzero(find_detected(segments[1], truth)).tolist() == [7]


def test_pan_is_compensated_from_two_detections():
    positions_m = [(-12, 5), (-3, -6), (4, 7), (9, -2)]
    rgb, truth = render_scene(
        Target(kind="swimmer", variant="floating", east_m=east, north_m=north) for east, north in positions_m
    )
    store = MemoryFrameStore()
    segments = make_segments([rgb, np.roll(rgb, 110, axis=1)], store)
    moved = truth + np.array([110, 0, 0, 0])
    segments[1].regions.extend(Region(box=boxes.to_message(box)) for box in moved[[0, 3]])
    apply_segments(make_detector(**NO_SWEEP), segments, {}, store)
    assert find_detected(segments[1], moved).all()


def test_empty_water_gives_no_detection_that_starts_track(water):
    assert all(item.score < 0.5 for item in run_stage(make_detector(), [water])[0].detections)


@pytest.mark.parametrize("keyframe_rate_hz", [0.5, 2, 5])
def test_sweep_covers_1080p_in_ten_seconds_at_any_rate(keyframe_rate_hz):
    frame, state = FrameBuffer.from_rgb(np.zeros((1080, 1920, 3), np.uint8)), StageState()
    swept = set()
    for index in range(round(10 * keyframe_rate_hz) + 2):
        segment = Segment(header=Header(time_s=index / keyframe_rate_hz))
        search = CropSearch(Job(segment, state, MemoryFrameStore(), [frame]), DetectorSettings())
        state.time_s = segment.header.time_s
        if index:
            swept.update(search.crops)
    assert swept >= set(plan_sweep_tiles((1920, 1080), 480))


def test_serialized_state_and_cross_stream_batching_change_no_output(crowd, water):
    images = [np.roll(crowd[0], 9 * index, axis=1) for index in range(5)]
    stage, store, states = make_detector(), MemoryFrameStore(), {}
    segments, other_segments = (
        make_segments(images, store),
        make_segments([water, crowd[0]] * 3, store, "other"),
    )
    for pair in zip(other_segments, segments, strict=False):
        apply_segments(stage, pair, states, store)
        states = {run: StageState.FromString(state.SerializeToString()) for run, state in states.items()}
    assert segments == run_stage(make_detector(), images)
    assert len(segments[-1].detections) >= 25


def test_torch_matches_onnx_runtime(crowd):
    paper = PAPER | {"min_score": 0.25}
    onnx, torch = (
        run_stage(make_detector(engine, **paper), [crowd[0]])[0].detections for engine in ("onnx", "torch")
    )
    assert [item.label for item in onnx] == [item.label for item in torch] != []
    np.testing.assert_allclose(
        *(boxes.to_array(item.box for item in side) for side in (onnx, torch)), atol=0.01
    )
    np.testing.assert_allclose(*([item.score for item in side] for side in (onnx, torch)), atol=1e-4)


def test_int8_network_matches_float_weights(crowd):
    int8_detections, float_detections = (
        run_stage(make_detector(engine), [crowd[0]])[0].detections for engine in ("onnx", "torch")
    )
    for detections, references in (int8_detections, float_detections), (float_detections, int8_detections):
        confident = [item for item in detections if item.score >= 0.45]
        overlaps = boxes.compute_iou(
            *(boxes.to_array(item.box for item in side) for side in (confident, references))
        )
        matches = [references[index] for index in overlaps.argmax(axis=1)]
        assert len(confident) >= 20
        assert overlaps.max(axis=1).min() > 0.8
        assert [item.label for item in confident] == [item.label for item in matches]
        np.testing.assert_allclose(
            *([item.score for item in side] for side in (confident, matches)), atol=0.08
        )


def test_paper_profile_detects_swimmers_in_letterboxed_frame(crowd):
    (segment,) = run_stage(make_detector(**PAPER | {"architecture": "small"}), [crowd[0]])
    assert find_detected(segment, crowd[1]).sum() >= 22
    assert min(item.score for item in segment.detections) >= 0.5


def test_crop_trained_paper_network_detects_swimmers_in_whole_frame(crowd):
    (segment,) = run_stage(make_detector(**PAPER | {"min_score": 0.25}), [crowd[0]])
    assert find_detected(segment, crowd[1]).sum() >= max(17, len(segment.detections) - 2)


def test_supplied_detections_and_gaps_are_unchanged(crowd):
    store = MemoryFrameStore()
    segments = [*make_segments([crowd[0]], store), Segment(header=Header(run_id="run", sequence=1))]
    segments[0].detections_supplied = True
    assert [len(segment.detections) for segment in apply_segments(make_detector(), segments, {}, store)] == [
        0,
        0,
    ]


@pytest.mark.parametrize("settings", [{}, PAPER])
@pytest.mark.parametrize("shape", [(2, 2), (2, 3000), (40, 30)])
def test_tiny_frames_are_processed(settings, shape):
    segments = run_stage(make_detector(**settings), [np.full((*shape, 3), 90, np.uint8)] * 2)
    assert [list(segment.detections) for segment in segments] == [[], []]


def test_low_score_detection_in_single_image_needs_anomaly_support(crowd):
    def scan_with_anomaly(box):
        store = MemoryFrameStore()
        (segment,) = make_segments([crowd[0]], store)
        segment.header.still = True
        segment.regions.add(box=boxes.to_message(box), score=9)
        return apply_segments(make_detector(remember_score=1), [segment], {}, store)[0]

    assert find_detected(scan_with_anomaly(crowd[1][3]), crowd[1]).nonzero()[0].tolist() == [3]
    assert not scan_with_anomaly((0, 0, 8, 8)).detections


def scan_image(stage, rgb):
    store = MemoryFrameStore()
    (segment,) = make_segments([rgb], store)
    segment.header.still = True
    return apply_segments(stage, [segment], {}, store)[0]


def test_single_image_of_a_crowd_reports_each_swimmer_once(crowd):
    segment = scan_image(make_detector(), crowd[0])
    assert find_detected(segment, crowd[1], 0.3).all()
    assert [item.label for item in segment.detections if item.score >= 0.3] == ["swimmer"] * 25


def test_candidates_beyond_the_classifier_budget_are_still_reported(crowd):
    assert find_detected(scan_image(make_detector(max_classified_count=3), crowd[0]), crowd[1]).all()


def test_custom_model_gets_neither_classifier_nor_mask(crowd):
    custom = scan_image(make_detector(model=BUNDLED_MODEL), crowd[0])
    assert custom.detections == scan_image(make_detector(max_classified_count=0), crowd[0]).detections
    assert not custom.HasField("surface")


def test_mask_is_published_once_a_second_and_shows_open_water(water):
    segments = run_stage(make_detector(), [water] * 7)
    assert [index for index, segment in enumerate(segments) if segment.HasField("surface")] == [0, 5]
    assert min(segments[0].surface.water) > 127
    assert not run_stage(make_detector(segment_surface=False), [water])[0].HasField("surface")


@pytest.mark.parametrize(
    ("rows", "expected"), [("sswwww", "sswwww"), ("ssssss", "wwwwww"), ("slswww", "slwwww")]
)
def test_sky_without_a_horizon_or_below_land_becomes_water(rows, expected):
    probabilities = np.array([[[row == name] for row in rows] for name in "wls"], float)
    assert (
        "".join("wls"[index] for index in bias_toward_water(probabilities).argmax(axis=0)[:, 0]) == expected
    )
