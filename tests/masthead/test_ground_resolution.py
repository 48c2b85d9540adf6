"""A known ground resolution adds regions to the search and removes none."""

import math

import numpy as np
import pytest

from masthead_detector.search import CropSearch
from masthead_detector.settings import DetectorSettings
from masthead_loadtest.simulator.flight import Flight
from masthead_loadtest.simulator.scenario import Scenario
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.frames.store import MemoryFrameStore
from masthead_shared.stage import FrameRequirement, apply_segments
from masthead_shared.v1.segment_pb2 import Segment
from masthead_tiler.settings import TilerSettings
from masthead_tiler.stage import Tiler

WIDTH, HEIGHT = 1024, 576
FOCAL_PX = WIDTH / 2 / math.tan(math.radians(35))


@pytest.fixture(scope="module")
def store():
    scenario = Scenario(width=WIDTH, height=HEIGHT, height_m=FOCAL_PX / 4, glint=0.6, sea_state=0.6)
    store = MemoryFrameStore()
    store.put({"key": FrameBuffer.from_rgb(Flight(scenario).picture(0))})
    return store


def run_stage(stage, store, m_per_px=None):
    pose = m_per_px and {"height_m": m_per_px * FOCAL_PX, "pitch_deg": 90, "horizontal_fov_deg": 70}
    header = {"run_id": "run", "width": WIDTH, "height": HEIGHT, "telemetry": pose}
    region = {"box": {"x": 500, "y": 300, "width": 20, "height": 20}}
    return apply_segments(
        stage, [Segment(header=header, frames=[{"key": "key"}], regions=[region])], {}, store
    )[0]


def test_tiler_adds_finer_tiles_at_high_altitude_and_keeps_all_others(store):
    baseline, low, high = (
        run_stage(Tiler(TilerSettings()), store, scale).tiles for scale in (None, 0.05, 0.25)
    )
    assert low == baseline
    assert len(high.x) > len(baseline.x)
    assert high.water_count == baseline.water_count
    for name in "x", "size_px", "gate_score", "extents", "peaks", "water_colours":
        expected, actual = list(getattr(baseline, name)), list(getattr(high, name))
        assert actual[-len(expected) :] == expected
        assert len(actual) / len(high.x) == len(expected) / len(baseline.x)


class CropPlanningStage:
    name, version, frame_requirement = "detector", "", FrameRequirement.KEYFRAME

    def process(self, jobs):
        jobs[0].state.detector.overview_time_s = 0  # a first keyframe would be swept at every scale
        self.views = CropSearch(jobs[0], DetectorSettings()).crops
        return [jobs[0].segment]


def plan_crops(store, m_per_px):
    run_stage(planner := CropPlanningStage(), store, m_per_px)
    return planner.views


def test_detector_adds_a_crop_that_contains_a_whole_person_at_low_altitude(store):
    baseline = plan_crops(store, None)
    *unchanged, added = plan_crops(store, 0.018)
    assert unchanged == baseline == plan_crops(store, 0.05)
    assert (added.reduction, np.min(added.box[2:]) * 0.018 > 2) == (2, True)
