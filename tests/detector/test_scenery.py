import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from masthead_detector import stage
from masthead_detector.scenery import rescore_anomalies
from masthead_detector.settings import DetectorSettings
from masthead_shared.errors import MastheadError
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.frames.store import MemoryFrameStore
from masthead_shared.geometry import boxes
from masthead_shared.models.settings import RuntimeSettings
from masthead_shared.stage import apply_segments
from masthead_shared.v1.header_pb2 import Header
from masthead_shared.v1.search_pb2 import Region
from masthead_shared.v1.segment_pb2 import FrameRef, Segment

WATER, LAND = (20, 80, 130), (150, 130, 60)
NO_DETECTIONS = np.zeros((0, 4))
HORIZONTAL_COAST, DIAGONAL_COAST = [(0, 0), (640, 0), (640, 160), (0, 160)], [(0, 0), (480, 0), (0, 300)]


def draw_coast(polygon):
    rgb = np.random.default_rng(0).normal(WATER, 5, (360, 640, 3)).astype(np.uint8)
    cv2.fillPoly(rgb, [np.array(polygon)], LAND)
    return rgb, np.array([cv2.boundingRect(np.array(polygon))], float)


def make_anomaly(x, y, score=10):
    return Region(box=boxes.to_message((x, y, 12, 12)), score=score)


def rescore(polygon, regions, detection_boxes=NO_DETECTIONS):
    return [
        (region.box.x, region.score)
        for region in rescore_anomalies(regions, *draw_coast(polygon), detection_boxes, 0.75)
    ]


def test_inland_anomaly_is_dropped_and_shoreline_ranks_below_open_water():
    regions = [make_anomaly(100, 40, 20), make_anomaly(200, 152, 12), make_anomaly(300, 280)]
    assert rescore(HORIZONTAL_COAST, regions) == [(300, 10), (200, 9)]


def test_anomaly_on_detection_is_unchanged():
    assert rescore(HORIZONTAL_COAST, [make_anomaly(100, 40)], np.array([[102.0, 42, 10, 10]])) == [(100, 10)]


def test_diagonal_coast_drops_inland_anomaly_unless_its_box_fills_frame():
    assert rescore(DIAGONAL_COAST, [make_anomaly(50, 50)]) == []
    assert rescore([(0, 0), (639, 0), (0, 359)], [make_anomaly(50, 50)]) == [(50, 7.5)]


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(0, 470), st.integers(0, 40))
def test_anomaly_on_water_inside_diagonal_coast_box_is_kept(x, offshore_px):
    assert len(rescore(DIAGONAL_COAST, [make_anomaly(x, 300 - x * 300 / 480 + offshore_px)])) == 1


class FakeSceneryNetwork:
    """Reports land over the top half of its input, and a swimmer there that also has the land score."""

    on_gpu = False

    def __init__(self, land_score):
        self.land_score, self.inputs = land_score, []

    def __call__(self, batch):
        self.inputs += [pixels.tobytes() for pixels in batch]
        _, height, width, _ = batch.shape
        land = (width / 2, height / 4, width, height / 2, 0, 0, self.land_score)
        swimmer = (width / 2, height / 4, 20, 20, 0.6, 0, self.land_score)
        return [np.array([[land, swimmer]] * len(batch), np.float32).transpose(0, 2, 1)]


def run_detector(monkeypatch, land_score, **fields):
    network, store = FakeSceneryNetwork(land_score), MemoryFrameStore()
    monkeypatch.setattr(stage, "load_detector_network", lambda *_: network)
    store.put({"still": FrameBuffer.from_rgb(draw_coast(HORIZONTAL_COAST)[0])})
    segment = Segment(
        header=Header(still=True), frames=[FrameRef(key="still")], regions=[make_anomaly(20, 10)]
    )
    apply_segments(
        stage.Detector(DetectorSettings(model=stage.BUNDLED_MODEL, **fields), RuntimeSettings()),
        [segment],
        {},
        store,
    )
    return segment, network.inputs


@pytest.mark.parametrize("whole_frame_px", [None, 320])
def test_scenery_is_not_reported_and_changes_no_detection_or_crop(monkeypatch, whole_frame_px):
    baseline, baseline_inputs = run_detector(monkeypatch, 0.0, whole_frame_px=whole_frame_px)
    with_scenery, inputs = run_detector(
        monkeypatch, 0.9, whole_frame_px=whole_frame_px, scenery_labels=["float"]
    )
    assert {detection.label for detection in with_scenery.detections} == {"swimmer"}
    assert with_scenery.detections == baseline.detections
    assert set(baseline_inputs) <= set(inputs)
    assert (len(baseline.regions), len(with_scenery.regions)) == (1, 0)


def test_unknown_scenery_label_is_rejected():
    with pytest.raises(MastheadError, match="'land' is not a class"):
        stage.Detector(DetectorSettings(scenery_labels=["land"]), RuntimeSettings())
