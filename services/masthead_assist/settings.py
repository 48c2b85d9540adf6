"""Assist's settings. The unit `sides` is the side of a square with the target's area."""

from pydantic import Field

from masthead_shared.settings import Section


class AssistSettings(Section):
    enabled: bool = True
    """Track by motion and stillness. If false, positions between measurements are only predicted."""
    assisted_labels: tuple[str, ...] = ()
    """The classes that get assistance; empty for all, including unknown objects. If it is not set, the paper
    profile uses `fuser.person_labels` and `fuser.watched_labels`."""
    start_score: float = Field(0.3, gt=0, le=1)
    """Minimum detection score to start a tracklet; lower scores only update one. Higher misses faint
    swimmers."""
    start_anomaly_score: float = Field(8.0, gt=0)
    """Minimum anomaly score to start a tracklet. Higher misses faint objects that the detector misses too."""
    keep_anomaly_score: float = Field(4.0, gt=0)
    """Minimum anomaly score to update a tracklet. Higher drops unknown objects sooner in rough water."""
    max_tracklets: int = Field(400, ge=1)
    """Maximum number of tracklets per stream. Each adds processing time to every frame."""
    max_unnamed: int = Field(200, ge=0)
    """Maximum number of tracklets without a label. Higher costs processing time over land and surf."""
    ignore_fixed_marks: bool = True
    """Ignore dirt, sensor defects and on-screen text, which stay fixed in the image while the scene moves."""
    max_speed_widths_s: float = Field(0.6, ge=0)
    """Maximum speed of a new target, in frame widths per second. Higher joins more unrelated objects."""
    gate_sides: float = Field(0.8, gt=0)
    """Association gate radius for a target that was just matched. Higher causes more id switches."""
    gate_growth_sides_s: float = Field(1.5, ge=0)
    """Growth rate of that radius while the target has no match. Higher causes more id switches."""
    max_pan_widths_s: float = Field(0.5, gt=0)
    """Maximum pan speed searched, in frame widths per second. Higher costs time and admits false matches."""
    max_unseen_s: float = Field(1.0, gt=0)
    """Maximum time for which a tracklet coasts without a match. Higher publishes more predicted points."""
    max_unlinked_s: float = Field(6.0, gt=0)
    """Maximum time without a detection or an anomaly for an established tracklet. Higher may track foam."""
    max_gap_s: float = Field(4.0, gt=0)
    """Longest gap in the stream that a tracklet survives. Higher transfers more ids to other objects."""
    motion_first: bool = False
    """Try motion before stillness, as the fusion paper does. It is slower, and blobs are less accurate."""
    any_cue_suffices: bool = False
    """The fusion paper's rule: NCC, ORB or HSV alone verifies a match. It keeps tracks on empty water."""
    ncc_threshold: float = Field(0.72, gt=0, le=1)
    """Template NCC that verifies a match without another cue. Higher drops targets that change pose."""
    ncc_supported_threshold: float = Field(0.45, gt=0, le=1)
    """Template NCC that verifies a match together with ORB or HSV. Higher drops targets that change pose."""
    orb_threshold: float = Field(0.2, gt=0, le=1)
    """Fraction of the template's ORB keypoints that must match. Higher drops targets that rotate."""
    histogram_threshold: float = Field(0.55, gt=0, le=1)
    """HSV histogram similarity that supports a match. Higher drops targets when the lighting changes."""
    mog2_variance: float = Field(16.0, gt=0)
    """MOG2's threshold on the squared distance from the background. Higher misses faint moving targets."""
    difference_threshold: int = Field(20, ge=1, le=255)
    """Luma difference between frames that counts as motion. Higher misses faint moving targets."""
    min_speed_sides_s: float = Field(1.0, ge=0)
    """Minimum speed for motion assistance, since waves move too. Higher leaves more targets to stillness."""
    motion_min_iou: float = Field(0.3, ge=0, le=1)
    """Minimum IoU of a moving blob with the predicted box. Higher drops targets that turn sharply."""
    max_tortuosity: float = Field(1.6, ge=1)
    """Maximum path length / net displacement, with the blob as the next point. Higher tracks more waves."""


PAPER: dict[str, object] = {
    "assisted_labels": ("swimmer",),
    "start_score": 0.5,
    "max_unnamed": 0,
    "ignore_fixed_marks": False,
    "max_speed_widths_s": 0.0,
    "motion_first": True,
    "any_cue_suffices": True,
    "histogram_threshold": 0.9,
}
