"""The scores of one configuration."""

from pydantic import BaseModel

from masthead_evaluation.metrics.first_occurrence import OccurrenceScores
from masthead_evaluation.metrics.tracking import TrackScores
from masthead_shared.datasets.average_precision import DetectionScores


class Variant(BaseModel):
    """The full pipeline, one ablation, or one of the tile paper's methods."""

    name: str
    tracks: TrackScores | None = None
    detections: DetectionScores | None = None
    anomalies: OccurrenceScores | None = None
