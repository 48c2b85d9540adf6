"""Settings of the output files."""

from typing import Literal

from pydantic import Field

from masthead_shared.settings import Section


class OutputSettings(Section):
    video_max_side_px: int = Field(1920, ge=320)
    """The maximum frame side in `annotated.mp4`. Encoding time grows with its square."""
    video_preset: Literal["ultrafast", "superfast", "veryfast", "fast", "medium"] = "ultrafast"
    """The x264 preset. A slower one gives a smaller file, but may not run in real time."""
    video_crf: int = Field(26, ge=1, le=51)
    """x264's rate factor. Raising it makes the file smaller and blurs small objects."""
    checkpoint_s: float = Field(2.0, ge=0)
    """The minimum wall time between rewrites of the summary, the report and `objects.csv` during a run.
    Raising it loses more if the process is killed. 0 rewrites them after every message."""
    report_max_objects: int = Field(2000, ge=1)
    """The maximum number of tracks, and of alerts, in a report. People are exempt. Each adds a few kB."""
    report_max_pictures: int = Field(300, ge=1)
    """The maximum number of images in a scan report. Images with people are exempt. Each adds about 60 kB."""
    scan_firm_score: float = Field(0.3, ge=0, le=1)
    """The minimum score at which a scan counts and draws a detection. A person below it is drawn as
    possible, and `scan.json` lists all. Raising it shows more real objects as anomalies."""
    scan_marked_anomalies: int = Field(5, ge=0, le=100)
    """The number of unclassified anomalies drawn per image. Raising it shows fainter ones, and more foam."""
    merge_max_distance_m: float = Field(30, ge=0, le=100)
    """The maximum distance at which overlapping error circles alone make two sources' observations one
    object. Raising it merges less accurate positions, but can merge two people."""
    merge_max_interval_s: float = Field(900, ge=0)
    """The maximum time between two sources' observations of one object. Raising it merges flights that are
    further apart, but can take a person who drifted to a position for the one who was there before."""
    current_kn: float | None = Field(None, ge=0, le=20)
    """The speed of the surface current in knots. If unset, drift estimates stay at the last position."""
    current_set_deg: float = Field(0, ge=0, le=360)
    """The direction toward which the current flows, clockwise from true north."""
    current_error_m_s: float = Field(0.25, ge=0, le=10)
    """The growth rate of a drift estimate's radius if `current_kn` is set. Raise it in strong wind."""
    drift_speed_m_s: float = Field(0.5, ge=0, le=10)
    """The growth rate of a drift estimate's radius if `current_kn` is unset. Raise it in a tidal stream."""
    drift_minutes: float = Field(30, ge=0, le=1440)
    """The time after the end of the search for which drift is estimated."""
