"""The fuser's settings."""

from pathlib import Path

from pydantic import Field

from masthead_shared.settings import Section


class FuserSettings(Section):
    person_labels: tuple[str, ...] = ("swimmer",)
    """Classes that are people. They raise the person alerts, and are always watched."""
    watched_labels: tuple[str, ...] = ()
    """Other classes that raise an alert."""
    zones_file: Path | None = None
    """GeoJSON file of polygons. An object inside one raises an alert, and the console's map shows them."""
    classify_tracks: bool = True
    """Check each track with the bundled crop classifier. Unless set, it is off with `detector.model`."""
    confirm_score_total: float = Field(1.5, gt=0)
    """Sum of detection scores that confirms a track. Higher adds latency, and misses brief appearances."""
    confirm_s: float = Field(0.35, ge=0)
    """Minimum duration of a detected object. Higher adds latency, and misses brief appearances."""
    min_mean_score: float = Field(0.3, ge=0, le=1)
    """Minimum mean detection score over a track's hits to assign a class. Higher gives more `unknown`."""
    firm_score: float = Field(0.45, ge=0, le=1)
    """Mean score at which a class has high confidence. Higher raises more `unknown` alerts for boats."""
    confirm_unknown_s: float = Field(1.5, gt=0)
    """Minimum duration for an anomaly to become an `unknown` track. Higher adds latency."""
    confirm_white_s: float = Field(5.0, gt=0)
    """Minimum duration for a white anomaly of varying size, or for a weak detection without an anomaly.
    Higher adds latency."""
    min_found_share: float = Field(0.7, ge=0, le=1)
    """Minimum fraction of keyframes with a hit for an unknown object. Higher misses those that waves hide."""
    backfill_s: float = Field(3.0, ge=0)
    """Duration of a track's history published on confirmation. Higher delays the output files."""
    remember_s: float = Field(60.0, ge=0)
    """Time for which a lost track can be re-identified. Higher transfers more ids to other objects."""
    min_reidentify_likeness: float = Field(0.45, ge=0, le=1)
    """Minimum histogram similarity for re-identification. Higher gives more returning objects new ids."""
    searched_m_per_px: float = Field(0.07, gt=0)
    """Coarsest resolution at which water counts as searched; a head is then 3 px wide. Higher includes water
    where a head is too small to detect."""
    person_lost_s: float = Field(4.0, gt=0)
    """Time for which a person must be missing with their position in view before the alert. Higher adds
    latency."""


PAPER: dict[str, object] = {"remember_s": 0.0, "classify_tracks": False}
