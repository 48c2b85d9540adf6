"""Random access to the frames, ground truth and telemetry of a scenario."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from masthead_loadtest.simulator import paths
from masthead_loadtest.simulator.animation import create_animation
from masthead_loadtest.simulator.camera import CameraPath
from masthead_loadtest.simulator.cutout_library import CutoutLibrary
from masthead_loadtest.simulator.foam import Foam
from masthead_loadtest.simulator.projection import Points, Projection
from masthead_loadtest.simulator.scenario import Kind, Scenario, Target
from masthead_loadtest.simulator.sea import Sea
from masthead_shared.arrays import Pixels

WGS84_RADIUS_M = 6_378_137.0
WGS84_ECCENTRICITY_SQUARED = 6.69437999014e-3
MIN_VISIBLE_FRACTION = 0.25

BoxTuple = tuple[float, float, float, float]


@dataclass(frozen=True)
class Truth:
    """The ground truth of one target in one frame."""

    target_id: int
    """One-based index in `Flight.targets`."""
    label: Kind
    box: BoxTuple
    """Clipped to the frame."""
    visible_fraction: float
    """Fraction of the unclipped box's area that is inside the frame."""
    center_px: tuple[float, float]
    """The projection of the target's `TargetPosition`. Unlike `box`, it does not move with the limbs."""


@dataclass(frozen=True)
class TargetPosition:
    """The geographic position of a surfaced target, whether or not it is in the frame."""

    target_id: int
    label: Kind
    latitude: float
    longitude: float


@dataclass(frozen=True)
class CameraTelemetry:
    """The noise-free camera pose at one frame. Pitch is positive downward."""

    time_s: float
    latitude: float
    longitude: float
    height_m: float
    heading_deg: float
    pitch_deg: float
    roll_deg: float
    horizontal_fov_deg: float


class Flight:
    """Every result is a pure function of the scenario and the frame's index."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.targets = paths.create_targets(scenario)
        self._camera = CameraPath(scenario)
        self.cutout_library = CutoutLibrary(scenario.cutouts, scenario.seed) if scenario.cutouts else None
        self._sea = Sea(scenario, self.cutout_library)
        self._foam = Foam(scenario)
        self._animations = [
            create_animation(scenario, target, index, self.cutout_library)
            for index, target in enumerate(self.targets)
        ]

    def __len__(self) -> int:
        return self.scenario.frame_count

    def picture(self, index: int) -> Pixels:
        """Render frame `index` in RGB."""
        time_s = index / self.scenario.fps
        projection = self._camera.compute_projection(time_s)
        image = self._sea.render(projection, time_s)
        self._foam.paint_whitecaps(image, projection, time_s)
        for target, animation in zip(self.targets, self._animations, strict=True):
            if target.kind == "boat":
                self._foam.paint_wake(
                    image, projection, time_s, target, animation(time_s).outline_m * target.scale
                )
        for target, animation in zip(self.targets, self._animations, strict=True):
            position_m = complex(paths.compute_position_m(target, time_s))
            forward = complex(paths.compute_direction(target, time_s)) * target.scale
            animation(time_s).paint(
                image, projection, position_m, forward, paths.compute_opacity(target, time_s)
            )
        return image

    def truth(self, index: int) -> list[Truth]:
        """Return the targets with at least a quarter of their box in frame `index`, without rendering."""
        time_s = index / self.scenario.fps
        projection = self._camera.compute_projection(time_s)
        truths = []
        for target_index, target, position_m in self._iterate_surfaced_targets(time_s):
            forward = paths.compute_direction(target, time_s)
            outline_m = self._animations[target_index](time_s).outline_m * forward * target.scale
            box, visible_fraction = _clip_outline_box(
                projection, projection.to_pixels(position_m + outline_m)
            )
            if visible_fraction >= MIN_VISIBLE_FRACTION:
                center = projection.to_pixels(position_m)
                truths.append(
                    Truth(target_index + 1, target.kind, box, visible_fraction, (center.real, center.imag))
                )
        return truths

    def positions(self, index: int) -> list[TargetPosition]:
        targets = self._iterate_surfaced_targets(index / self.scenario.fps)
        return [
            TargetPosition(target_index + 1, target.kind, *self._to_wgs84(position_m))
            for target_index, target, position_m in targets
        ]

    def telemetry(self, index: int) -> CameraTelemetry:
        scenario = self.scenario
        time_s = index / scenario.fps
        projection = self._camera.compute_projection(time_s)
        latitude, longitude = self._to_wgs84(projection.position_m)
        return CameraTelemetry(
            time_s=time_s,
            latitude=latitude,
            longitude=longitude,
            height_m=scenario.focal_length_px / scenario.px_per_m,
            heading_deg=projection.heading_deg,
            pitch_deg=90.0,
            roll_deg=0.0,
            horizontal_fov_deg=scenario.horizontal_fov_deg,
        )

    def _iterate_surfaced_targets(self, time_s: float) -> Iterator[tuple[int, Target, complex]]:
        for index, target in enumerate(self.targets):
            if paths.is_present(target, time_s):
                yield index, target, complex(paths.compute_position_m(target, time_s))

    def _to_wgs84(self, position_m: complex) -> tuple[float, float]:
        """Return latitude and longitude, using the ellipsoid's radii of curvature at the origin."""
        origin = math.radians(self.scenario.latitude)
        curvature_term = 1 - WGS84_ECCENTRICITY_SQUARED * math.sin(origin) ** 2
        prime_vertical_m = WGS84_RADIUS_M / math.sqrt(curvature_term)
        meridian_m = prime_vertical_m * (1 - WGS84_ECCENTRICITY_SQUARED) / curvature_term
        latitude = self.scenario.latitude + math.degrees(position_m.imag / meridian_m)
        longitude = self.scenario.longitude + math.degrees(
            position_m.real / prime_vertical_m / math.cos(origin)
        )
        return latitude, (longitude + 180) % 360 - 180


def _clip_outline_box(projection: Projection, outline_px: Points) -> tuple[BoxTuple, float]:
    left, right = float(outline_px.real.min()), float(outline_px.real.max())
    top, bottom = float(outline_px.imag.min()), float(outline_px.imag.max())
    x, y = max(0.0, left), max(0.0, top)
    width, height = max(0.0, min(projection.width, right) - x), max(0.0, min(projection.height, bottom) - y)
    visible_fraction = width * height / max(1e-9, (right - left) * (bottom - top))
    return (x, y, width, height), visible_fraction
