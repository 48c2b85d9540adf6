"""The contents of `evaluation.json`."""

from typing import Literal

from pydantic import Field

from masthead.outputs.summary import GapSummary, VersionedDocument
from masthead_evaluation.report.variant import Variant


class Evaluation(VersionedDocument):
    kind: Literal["tracks", "scan", "tiles"]
    labels: str
    result: str
    """The path or a description of the scored result."""
    simulated: bool = False
    partial_reason: str = ""
    """Why some labeled frames were not analyzed, or empty. Their objects count as missed."""
    gaps: list[GapSummary] = Field(default_factory=list)
    """The intervals that the scored run did not analyze. Their objects count as missed."""
    warnings: list[str] = Field(default_factory=list)
    versions: dict[str, str] = Field(default_factory=dict)
    """Digest of each stage's settings and model."""
    variants: list[Variant] = Field(default_factory=list)
    """The full pipeline and then each ablation, or the tile paper's five methods."""

    @property
    def not_analysed_s(self) -> float:
        return sum(gap.end_s - gap.start_s for gap in self.gaps)

    @property
    def partial(self) -> bool:
        return bool(self.partial_reason)
