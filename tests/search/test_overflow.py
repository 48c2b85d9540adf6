"""Objects beyond a limit are counted at whichever stage has that limit, and reported."""

from unittest.mock import Mock

import pytest
from prometheus_client import REGISTRY

from masthead.settings import Settings
from masthead.stages import build_stage
from masthead.workflows.tracking_warnings import TrackingWarnings
from masthead_shared.runners.kafka_processor import BatchProcessor
from masthead_shared.runners.segment_queue import SegmentRecord
from masthead_shared.v1.tracks_pb2 import TrackUpdate
from tests.support.synthetic_water import create_water_image, draw_ellipse, get_encoder, run_stages

OBJECT_COUNT = 120
HEADER = {"width": 1280, "height": 720, "run_id": "run"}


def track_crowd(overrides):
    rgb = create_water_image()
    for index in range(OBJECT_COUNT):
        draw_ellipse(rgb, 60 + 81 * (index % 15), 60 + 83 * (index // 15), 18, 14)
    settings = Settings.model_validate(overrides)
    tiler, scorer, assist = (build_stage(name, settings) for name in ("tiler", "scorer", "assist"))
    return run_stages(rgb, [tiler, get_encoder(), scorer, assist], header=HEADER, luma_reduction=1)


@pytest.mark.parametrize(
    ("overrides", "expected_tracklet_count"),
    [
        ({}, OBJECT_COUNT),
        ({"tiler": {"max_tiles": 90}}, 90),
        ({"scorer": {"max_regions": 80}}, 80),
        ({"assist": {"max_unnamed": 70}}, 70),
        ({"assist": {"max_tracklets": 60}, "scorer": {"max_regions": 80}}, 60),
    ],
)
def test_every_object_is_tracked_or_counted_as_overflow(overrides, expected_tracklet_count):
    segment = track_crowd(overrides)
    assert len(segment.tracklets) == expected_tracklet_count
    assert segment.overflow_count == OBJECT_COUNT - expected_tracklet_count


def test_disabling_unnamed_tracklets_is_not_an_overflow():
    segment = track_crowd({"assist": {"max_unnamed": 0}})
    assert (len(segment.tracklets), segment.overflow_count) == (0, 0)


def test_overflow_is_published_and_is_warned_of_once_a_minute():
    stages = [build_stage("fuser", Settings.model_validate({}))]
    update = run_stages(create_water_image(), stages, header=HEADER, frames=[], overflow_count=7)
    warnings, warning_times_s = TrackingWarnings(), []
    for time_s in range(0, 100, 10):
        update.header.time_s = time_s
        warning_times_s += [time_s for text in warnings.create_warnings(update) if "up to 7 are" in text]
    assert warning_times_s == [0, 60]


def test_fixed_marks_are_warned_of_once():
    warnings = TrackingWarnings()
    texts = [list(warnings.create_warnings(TrackUpdate(fixed_mark_count=count))) for count in (0, 1, 2)]
    assert [sum("fixed in the image" in text for text in each) for each in texts] == [0, 1, 0]


def test_metric_counts_the_overflow_that_its_stage_adds():
    def add_overflow(jobs):
        jobs[0].segment.overflow_count += 3
        return []

    def read_metric():
        return REGISTRY.get_sample_value("masthead_overflow_objects_total", {"service": "assist"}) or 0

    stage, cluster = Mock(version="", process=add_overflow), Mock(settings=Settings.model_validate({}))
    stage.name = "assist"
    cluster.progress_store.build_applied_changes.return_value = []
    segment = run_stages(create_water_image(), [], header=HEADER, frames=[], overflow_count=5)
    initial_count = read_metric()
    BatchProcessor(stage, cluster, Mock()).apply_batch([SegmentRecord(0, 0, segment, False)])
    assert read_metric() - initial_count == 3
