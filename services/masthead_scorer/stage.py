"""The scorer stage: scores a keyframe's tiles and merges them into regions."""

from collections.abc import Sequence

from masthead_scorer.combined import compute_combined_scores
from masthead_scorer.paper import extract_paper_features, normalize_scores, paper_scores
from masthead_scorer.regions import merge_tiles
from masthead_scorer.settings import ScorerSettings
from masthead_shared.arrays import Floats
from masthead_shared.stage import FrameRequirement, Job, Output, compute_version


class Scorer:
    name = "scorer"

    def __init__(self, settings: ScorerSettings) -> None:
        self.version = compute_version(settings)
        self.frame_requirement = (
            FrameRequirement.KEYFRAME if settings.method.endswith("raw") else FrameRequirement.NONE
        )
        self._settings = settings

    def process(self, jobs: Sequence[Job]) -> Sequence[Output]:
        for job in jobs:
            segment = job.segment
            if job.is_searchable and segment.tiles.x:
                scores = self._score_tiles(job)
                regions, overflow_count = merge_tiles(segment.tiles, scores, self._settings.max_regions)
                segment.regions.extend(regions)
                segment.overflow_count += segment.tiles.overflow_count + overflow_count
            segment.ClearField("tiles")
            segment.ClearField("encodings")
        return [job.segment for job in jobs]

    def _score_tiles(self, job: Job) -> Floats:
        """Return one score per tile, on the scale of `Region.score`."""
        method, rng = self._settings.method, job.create_rng()
        tiles, encodings = job.segment.tiles, job.segment.encodings
        if method == "combined":
            return compute_combined_scores(tiles, encodings, self._settings, rng)
        features = extract_paper_features(method, tiles, encodings, job.keyframe if job.frames else None)
        seed = int(rng.integers(2**32))
        return normalize_scores(paper_scores(method, features, self._settings.farpoint_queries, seed))
