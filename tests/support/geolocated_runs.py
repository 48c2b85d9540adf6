"""Simulated flights fed directly to the fuser: ground-truth boxes, and telemetry with realistic errors."""

from collections import defaultdict

import numpy as np

from masthead_fuser.settings import FuserSettings
from masthead_fuser.stage import Fuser
from masthead_loadtest.simulator import paths
from masthead_loadtest.simulator.camera import CameraPath
from masthead_loadtest.simulator.scenario import Scenario
from masthead_shared.frames import color_histogram
from masthead_shared.frames.store import MemoryFrameStore
from masthead_shared.geolocation import earth
from masthead_shared.geometry.boxes import Box
from masthead_shared.geometry.transforms import Similarity
from masthead_shared.stage import apply_segments
from masthead_shared.v1.alerts_pb2 import Alert
from masthead_shared.v1.segment_pb2 import Segment
from masthead_shared.v1.state_pb2 import StageState
from masthead_shared.v1.tracks_pb2 import EVIDENCE_DETECTED

RATE_HZ = 5
SHARED_HISTOGRAM = color_histogram.encode_histogram(np.eye(8)[0])
BIAS_TIME_CONSTANT_S = 300
"""GPS and compass biases drift over minutes."""


def create_look_away_scenario(seed, **fields):
    scenario = {"camera": "look-away", "duration_s": 34, "boats": 0, "floats": 0, "odd_objects": 0}
    return Scenario(seed=seed, **scenario | fields)


class GeolocatedRun:
    """All targets share one histogram and no camera motion is reported, so only telemetry identifies them."""

    def __init__(self, scenario, *, noisy=True, telemetry=True, restore=False, edit_segment=None, **settings):
        self.scenario, self.targets = scenario, paths.create_targets(scenario)
        self.updates, self.alerts, self.numbers_by_target = [], [], defaultdict(list)
        fuser, store, states = Fuser(FuserSettings(**settings)), MemoryFrameStore(), {}
        for segment, target_by_box in self._generate_segments(noisy, telemetry):
            if edit_segment:
                edit_segment(segment)
            for message in apply_segments(fuser, [segment], states, store):
                (self.alerts if isinstance(message, Alert) else self.updates).append(message)
            for event in self.updates[-1].events:
                if not event.loss_cause:
                    numbers = self.numbers_by_target[target_by_box[event.points[-1].box.SerializeToString()]]
                    numbers += [event.number] if event.number not in numbers[-1:] else []
            if restore:
                states = {
                    run_id: StageState.FromString(state.SerializeToString())
                    for run_id, state in states.items()
                }

    def compute_error_m(self, position, target):
        origin = self.scenario.latitude, self.scenario.longitude
        measured_m = earth.compute_offsets(*origin, position.latitude, position.longitude)[0]
        return abs(measured_m - paths.compute_position_m(target, position.time_s))

    def _generate_segments(self, noisy, telemetry):
        scenario, camera = self.scenario, CameraPath(self.scenario)
        rng, frame_bounds = (
            np.random.default_rng(scenario.seed),
            Box.from_frame_size(scenario.width, scenario.height),
        )
        bias, decay = rng.normal(size=5), np.exp(-1 / RATE_HZ / BIAS_TIME_CONSTANT_S)
        entry_counts, in_view = defaultdict(int), set()
        for index in range(round(scenario.duration_s * RATE_HZ)):
            time_s = index / RATE_HZ
            view = camera.compute_projection(time_s)
            bias = decay * bias + np.sqrt(1 - decay**2) * rng.normal(size=5)
            segment = Segment(
                header={"run_id": "run", "sequence": index, "time_s": time_s},
                frames=[{"index": index, "time_s": time_s, "key": "none"}],
                camera_motion=[Similarity().to_message()],
            )
            segment.header.width, segment.header.height = scenario.width, scenario.height
            if telemetry:
                self._set_telemetry(segment.header.telemetry, view, noisy * (bias + 0.1 * rng.normal(size=5)))
            target_by_box, was_in_view, in_view = {}, in_view, set()
            for target_index, target in enumerate(self.targets):
                center = view.to_pixels(complex(paths.compute_position_m(target, time_s)))
                full_box = Box(center, (1.2 + 1.2j) * view.px_per_m)
                if full_box.compute_fraction_inside(frame_bounds) > 0.5 and paths.is_present(target, time_s):
                    in_view.add(target_index)
                    entry_counts[target_index] += target_index not in was_in_view
                    box = full_box.clip(frame_bounds).to_message()
                    target_by_box[box.SerializeToString()] = target_index
                    segment.tracklets.add(
                        id=100 * entry_counts[target_index] + target_index,
                        points=[
                            {"frame": index, "time_s": time_s, "box": box, "evidence": EVIDENCE_DETECTED}
                        ],
                        detection={"label": target.kind, "score": 0.8},
                        signature=SHARED_HISTOGRAM,
                    )
            yield segment, target_by_box

    def _set_telemetry(self, telemetry, view, noise):
        scenario, (east, north, height, heading, pitch) = self.scenario, noise
        offsets_m = np.array([view.position_m + 1.5 * complex(east, north)])
        latitudes, longitudes = earth.apply_offsets(scenario.latitude, scenario.longitude, offsets_m)
        telemetry.latitude, telemetry.longitude = latitudes[0], longitudes[0]
        telemetry.height_m = scenario.focal_length_px / scenario.px_per_m + 1.5 * height
        telemetry.heading_deg, telemetry.pitch_deg = view.heading_deg + 3 * heading, 90 + pitch
        telemetry.horizontal_fov_deg = scenario.horizontal_fov_deg
