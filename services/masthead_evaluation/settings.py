"""Settings of the evaluation."""

from pydantic import Field

from masthead_shared.datasets.average_precision import DEFAULT_MIN_SCORE
from masthead_shared.datasets.class_names import resolve_class_name
from masthead_shared.errors import MastheadError
from masthead_shared.settings import Section


class EvaluationSettings(Section):
    classes: dict[str, str] = Field(default_factory=dict)
    """Maps label names to classes, in addition to the built-in aliases. A name mapped to "" is ignored."""
    min_score: float = Field(DEFAULT_MIN_SCORE, ge=0, le=1)
    """Minimum detection score for precision and recall. Raising it trades recall for precision.
    If unset, `masthead evaluate scan` uses the scan's own `outputs.scan_firm_score` where that is known."""
    max_identities: int = Field(3000, ge=1)
    """Limit on labeled objects plus the tracks that overlap one. Memory use is quadratic in that count."""
    max_box_pairs: int = Field(50_000_000, ge=1)
    """Limit on labeled boxes times reported boxes, summed over the frames. Each pair takes 8 bytes."""
    max_topic_positions: int = Field(5_000_000, ge=1)
    """Limit on the track positions that the service reads from the topics. Each takes about 150 bytes."""

    def resolve_class(self, label: str) -> str:
        """Returns the canonical class of `label`, or "" if it is ignored."""
        return resolve_class_name(label, self.classes)

    def check_box_pair_count(self, pair_count: int) -> None:
        if pair_count > self.max_box_pairs:
            raise MastheadError(
                f"The input has {pair_count:,} pairs of boxes to compare; the limit is "
                f"{self.max_box_pairs:,}. Score it in parts, or raise evaluation.max_box_pairs."
            )
