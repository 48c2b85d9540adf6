"""The tile paper's five scoring methods."""

import numpy as np

from masthead_scorer.settings import PaperMethod
from masthead_shared.arrays import Floats
from masthead_shared.farpoint import Farpoint
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.frames.tiles import extract_rgb_tiles, get_tile_boxes
from masthead_shared.v1.search_pb2 import Encodings, Tiles

_BACKGROUND_QUANTILE = 0.99
_BACKGROUND_QUANTILE_SCORE = 4.0


def get_latents(encodings: Encodings) -> Floats:
    return np.frombuffer(encodings.latents, "<f4").reshape(-1, encodings.latent_size)


def extract_paper_features(
    method: PaperMethod, tiles: Tiles, encodings: Encodings, frame: FrameBuffer | None
) -> Floats:
    """Return the input features of `method`, one row per tile. Only the `*_raw` methods read `frame`."""
    if method == "reconstruction":
        return np.array(encodings.reconstruction_error)[:, None]
    if method.endswith("latents"):
        return get_latents(encodings)
    if frame is None:
        raise ValueError(f"Method {method!r} reads pixels, but frame is None. Pass the keyframe.")
    return extract_rgb_tiles(frame, get_tile_boxes(tiles)).reshape(len(tiles.x), -1) / np.float32(255)


def paper_scores(method: PaperMethod, features: Floats, queries: int, seed: int = 0) -> Floats:
    """Return an anomaly score for each row of `features`; higher is more anomalous.

    To evaluate objects in isolation, the caller may first remove rows or pool the rows of several frames.
    """
    if method == "reconstruction":
        return features[:, 0]
    if method.startswith("farpoint"):
        return compute_farpoint_scores(features, queries)
    from sklearn.ensemble import IsolationForest  # the import takes almost 1 s

    scores: Floats = -IsolationForest(random_state=seed).fit(features).decision_function(features)  # eq. 10
    return scores


def compute_farpoint_scores(points: Floats, max_queries: int) -> Floats:
    """Rank `points` by Farpoint's query order, which does not depend on labels.

    A point's score is its distance from all earlier queries. Points that are not queried rank last.
    """
    search = Farpoint(points)
    indices, distances = zip(*search.iterate_queries(max_queries), strict=True)
    scores = search.distances
    # The first query's distance is from the mean, so it may be less than the second query's.
    scores[list(indices)] = np.maximum.accumulate(distances[::-1])[::-1]
    scores[indices[0]] = np.nextafter(scores[indices[0]], np.float32(np.inf))
    return scores


def normalize_scores(scores: Floats) -> Floats:
    """Map the median to 0 and the 99th percentile to 4. The paper defines only the order, which is kept."""
    median, quantile = np.quantile(scores, [0.5, _BACKGROUND_QUANTILE])
    scaled: Floats = _BACKGROUND_QUANTILE_SCORE * (scores - median) / max(quantile - median, 1e-6)
    return scaled
