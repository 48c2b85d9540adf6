"""Settings of the detector."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from masthead_shared.settings import Section


class DetectorSettings(Section):
    """Budgets apply to keyframes 0.2 s apart, and scale with longer intervals by a factor of up to five."""

    architecture: Literal["small", "paper"] = "small"
    """The bundled detector to run. `paper` is a briefly trained YOLOv12n, and is much slower."""
    model: Path | None = None
    """A model directory that replaces the bundled one, from `masthead train` or `masthead model import`."""
    scenery_labels: tuple[str, ...] = ()
    """Classes such as sky, land and coast. They create no tracks, and anomalies deep inside are dropped."""
    scenery_min_score: float = Field(0.5, gt=0, lt=1)
    """Minimum score of a scenery detection. Raising it keeps more anomalies on land."""
    shore_score_factor: float = Field(0.75, gt=0, le=1)
    """Multiplies the score of an anomaly at the edge of scenery. Raising it gives more tracks on surf."""
    min_score: float = Field(0.15, gt=0, lt=1)
    """Minimum score of a reported detection. Raising it leaves fewer detections to sustain a faint track."""
    merge_iou: float = Field(0.45, gt=0, le=1)
    """Boxes with a higher IoU are merged. Raising it separates adjacent objects and adds duplicates."""
    favoured_label: str = "swimmer"
    """Where this class scores at least half as much as the best class, it gets the detection and the sum of
    all class scores, because a person in a life jacket resembles a buoy. Empty disables this."""
    recent_budget_px: int = Field(240_000, ge=0)
    """Crop pixels per keyframe for recent detections, enough for 26 to 58. More are visited in turn."""
    region_budget_px: int = Field(60_000, ge=0)
    """Crop pixels per keyframe for anomalies. Raising it reaches fainter ones sooner and costs time."""
    second_look_budget_px: int = Field(45_000, ge=0)
    """Crop pixels per keyframe to refine detections that were truncated or at an unsuitable scale."""
    remember_score: float = Field(0.25, gt=0, le=1)
    """Minimum score to revisit a detection on later keyframes. Raising it saves time and loses faint ones."""
    remember_s: float = Field(1.5, ge=0)
    """How long an object's last box is revisited without a detection. Raising it adds empty crops."""
    sweep_period_s: float = Field(10.0, gt=0)
    """Stream time in which the sweep covers up to 1080p; larger frames take proportionally longer.
    Raising it saves time, and delays detecting what the anomaly search misses."""
    overview_px: int = Field(480, ge=64)
    """The overview is the frame halved until no side exceeds this. Cost is quadratic in it."""
    overview_period_s: float = Field(1.0, ge=0)
    """Stream time between overviews. Raising it saves time and delays the detection of large craft."""
    max_classified_count: int = Field(48, ge=0)
    """Candidates per single image that the crop classifier rescores, at about 22 ms each. With 0, an image is
    searched like a first keyframe, which is faster and less accurate. Bundled `small` detector only."""
    segment_surface: bool = True
    """Whether each overview yields a water mask, which suppresses objects far inland. Bundled `small`
    detector only."""
    whole_frame_px: int | None = Field(None, ge=32, le=4096, multiple_of=32)
    """If set, there are no crops: each keyframe is letterboxed to this size, as in the fusion paper."""


PAPER: dict[str, object] = {
    "architecture": "paper",
    "whole_frame_px": 1280,
    "min_score": 0.5,
    "merge_iou": 0.45,
    "favoured_label": "",
}
