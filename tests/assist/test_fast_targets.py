import cmath

import pytest

from masthead_shared.geometry.boxes import Box
from masthead_shared.v1.tracks_pb2 import EVIDENCE_DETECTED


@pytest.mark.parametrize(("fps", "speed_px_s"), [(5, 240), (5, 350), (10, 300)])
def test_target_that_moves_several_sides_per_keyframe_gets_one_tracklet(run_assist, fps, speed_px_s):
    duration_s = 560 / speed_px_s // 0.2 * 0.2
    paths = run_assist(
        lambda time_s: [complex(40 + speed_px_s * time_s, 100 + 30 * time_s)],
        duration_s,
        fps=fps,
        static_water=True,
    )
    assert len(paths) == 2  # the first keyframe's tracklet supplies the velocity, and times out
    assert paths[1][-1].evidence == EVIDENCE_DETECTED
    assert paths[1][-1].time_s == pytest.approx(duration_s, abs=0.5 / fps)


def test_fast_target_is_tracked_through_a_turn(run_assist):
    def get_centers(time_s):
        return [320 + 500j + 400 * cmath.exp(1j * (0.6 * time_s - 2.2))]

    _, points = run_assist(get_centers, 2, fps=5, static_water=True)
    assert Box.from_message(points[-1].box).center == pytest.approx(get_centers(2)[0], abs=2)


def test_unrelated_brief_objects_are_not_joined(run_assist):
    centers = [100 + 100j, 170 + 110j, 150 + 180j]
    paths = run_assist(lambda time_s: [centers[round(5 * time_s)]], 0.4, fps=5, static_water=True)
    assert len(paths) == len(centers)
