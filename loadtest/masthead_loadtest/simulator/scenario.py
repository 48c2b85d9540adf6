"""The parameters of a simulated flight. Equal scenarios produce equal frames."""

import math
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from masthead_shared.settings import Section

Kind = Literal["swimmer", "boat", "float", "unknown"]
CameraMode = Literal["hover", "pan", "look-away"]

CLASS_IDS: dict[Kind, int] = {"swimmer": 1, "boat": 2, "float": 3, "unknown": 4}
VARIANTS: dict[Kind, tuple[str, ...]] = {
    "swimmer": ("treading", "life-jacket", "crawl", "floating", "head-only", "board-lying", "board-sitting"),
    "boat": ("motorboat", "jet-ski", "cruiser", "sailboat", "kayak", "inflatable"),
    "float": ("buoy", "ring", "rescue-tube"),
    "unknown": ("pallet", "barrel", "container", "debris", "tarpaulin"),
}

DEFAULT_VIEW_WIDTH_M = 72.0
DEFAULT_MIN_PX_PER_M = 20.0
PX_PER_M_LIMITS = (1.0, 200.0)


class Target(Section):
    """One object on the water. Positions are in meters from the flight's origin."""

    kind: Kind
    """Its label in the ground truth."""
    variant: str | None = None
    """Its pose or model, one of `VARIANTS[kind]`. Selected by the seed when unset."""
    east_m: float = Field(0.0, ge=-1e4, le=1e4)
    """Initial position, east of the origin."""
    north_m: float = Field(0.0, ge=-1e4, le=1e4)
    """Initial position, north of the origin."""
    course_deg: float = 0.0
    """Initial heading and direction of motion, clockwise from north."""
    speed_m_s: float = Field(0.0, ge=0, le=30)
    """Speed along its course. A boat's wake grows with it."""
    turn_deg_s: float = Field(0.0, ge=-180, le=180)
    """Clockwise rate of turn. A non-zero value gives a circular path."""
    weave_m: float = Field(0.0, ge=0, le=20)
    """Amplitude of a lateral sinusoid added to its path."""
    weave_hz: float = Field(1.0, gt=0, le=10)
    """Frequency of the weave."""
    appears_s: float = Field(0.0, ge=0)
    """Time at which it surfaces."""
    sinks_s: float | None = None
    """Time at which it submerges permanently."""
    scale: float = Field(1.0, ge=0.02, le=4)
    """Its size as a multiple of life size."""

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if self.variant is not None and self.variant not in VARIANTS[self.kind]:
            raise ValueError(f"the variant of a {self.kind} must be one of {', '.join(VARIANTS[self.kind])}")
        if self.sinks_s is not None and self.sinks_s <= self.appears_s:
            raise ValueError(f"sinks_s ({self.sinks_s:g}) must be later than appears_s ({self.appears_s:g})")
        return self


class Scenario(Section):
    """A flight with a nadir camera over open water."""

    seed: int = Field(0, ge=0)
    """Seeds the water, the lighting, the camera path, and the targets' appearance and positions."""
    width: int = Field(1920, ge=64, le=8192, multiple_of=2)
    """Frame width in pixels. It must be even, as H.264's 4:2:0 sampling requires."""
    height: int = Field(1080, ge=64, le=8192, multiple_of=2)
    """Frame height in pixels. It must be even."""
    fps: float = Field(30.0, ge=0.1, le=240)
    """Frames per second."""
    duration_s: float = Field(20.0, gt=0, le=86_400)
    """Duration of the flight."""
    bit_rate_mbit_s: float | None = Field(None, ge=0.01, le=500)
    """The video's bit rate. If unset, it is 5 at 1080p30 and scales with the pixel rate."""

    swimmers: int = Field(5, ge=0, le=1000)
    """Number of people in the water, at seeded positions."""
    boats: int = Field(2, ge=0, le=1000)
    """Number of boats and jet skis, at seeded positions."""
    floats: int = Field(1, ge=0, le=1000)
    """Number of buoys and life-saving appliances, at seeded positions."""
    odd_objects: int = Field(1, ge=0, le=1000)
    """Number of objects outside the detector's classes, labeled `unknown`, at seeded positions."""
    weaving: int = Field(0, ge=0)
    """Number of seeded targets, swimmers first, that weave with an amplitude of 1 m at 1 Hz."""
    targets: tuple[Target, ...] | None = Field(None, max_length=4000)
    """Explicit targets, which replace the seeded ones."""
    cutouts: Path | None = None
    """Labeled frames whose objects and water replace the synthetic ones. Missing kinds stay synthetic."""

    sea_state: float = Field(0.4, ge=0, le=1)
    """From 0 (calm) to 1 (rough). Raises the wave contrast and, above 0.2, the number of whitecaps."""
    glint: float = Field(0.35, ge=0, le=1)
    """From 0 (overcast) to 1 (a wide, dense patch of sun glint)."""

    camera: CameraMode = "pan"
    """`hover` is stationary, `pan` drifts with a fast pan every 7 s, `look-away` leaves and returns."""
    away_from_s: float = Field(8.0, ge=0)
    """With `look-away`, the time from which the targets' area is outside the frame."""
    away_for_s: float = Field(20.0, gt=0)
    """With `look-away`, how long that area stays completely outside the frame."""
    height_m: float | None = Field(None, gt=0)
    """Height above the water. If unset, the frame spans 72 m, or less to keep 20 pixels per meter."""
    horizontal_fov_deg: float = Field(70.0, ge=5, le=140)
    """The camera's horizontal field of view."""
    heading_deg: float = Field(0.0, ge=0, lt=360)
    """The mean bearing of the frame's top edge, clockwise from north."""
    latitude: float = Field(54.3, ge=-85, le=85)
    """WGS84 latitude of the origin."""
    longitude: float = Field(7.2, ge=-180, le=180)
    """WGS84 longitude of the origin."""

    @property
    def frame_count(self) -> int:
        return max(1, round(self.duration_s * self.fps))

    @property
    def focal_length_px(self) -> float:
        return self.width / 2 / math.tan(math.radians(self.horizontal_fov_deg) / 2)

    @property
    def px_per_m(self) -> float:
        if self.height_m is None:
            return max(DEFAULT_MIN_PX_PER_M, self.width / DEFAULT_VIEW_WIDTH_M)
        return self.focal_length_px / self.height_m

    @model_validator(mode="after")
    def _validate_scale(self) -> Self:
        min_px_per_m, max_px_per_m = PX_PER_M_LIMITS
        if not min_px_per_m <= self.px_per_m <= max_px_per_m:
            min_height_m = self.focal_length_px / max_px_per_m
            max_height_m = self.focal_length_px / min_px_per_m
            raise ValueError(
                f"height_m must be {min_height_m:.1f} to {max_height_m:.0f} "
                "for this width and horizontal_fov_deg"
            )
        return self
