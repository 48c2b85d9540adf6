"""The default score: saliency, adjusted by appearance, the VAE, the isolation forest and Farpoint.

Each term is additive on a log scale, so a weight of 0 removes it without changing the others.
"""

import numpy as np

from masthead_scorer.forest import compute_isolation_scores
from masthead_scorer.paper import get_latents
from masthead_scorer.settings import ScorerSettings
from masthead_shared.arrays import Floats
from masthead_shared.farpoint import Farpoint
from masthead_shared.geometry import boxes
from masthead_shared.v1.search_pb2 import Encodings, Tiles

_MAX_BACKGROUND_SCORE = 5.0
_MAX_BACKGROUND_SALIENCY = 5.2
"""The saliency that maps to _MAX_BACKGROUND_SCORE when all other terms are 0."""
_WHITENESS_PENALTY = 0.8
_GLINT_PENALTY = 1.0
_CONTRAST_GAIN = 0.2
_ELONGATION_PENALTY = 0.2
_GLINT_WHITENESS = 0.4
_GLINT_RANK = 8
_CALM_WATER_SALIENCY = 3.0
_NEUTRAL_SOLIDITY = 0.5
_SOLIDITY_RAMP = (0.5, 0.8)
_SOLID_WHITENESS_DISCOUNT = 0.6
_NEUTRAL_CONTRAST, _NEUTRAL_ISOLATION, _NEUTRAL_LATENT_DISTANCE = 30.0, 0.52, 3.0


def compute_combined_scores(
    tiles: Tiles, encodings: Encodings, settings: ScorerSettings, rng: np.random.Generator
) -> Floats:
    latents = get_latents(encodings)
    solidity = np.sqrt(np.array(encodings.reconstruction_error))
    evidence = settings.reconstruction_weight * (solidity - _NEUTRAL_SOLIDITY)
    if tiles.gate_score:  # grid tiles have no saliency
        saliency = np.array(tiles.gate_score)
        evidence += settings.gate_weight * np.log(saliency / _MAX_BACKGROUND_SALIENCY)
        solid_weight = np.interp(solidity, _SOLIDITY_RAMP, (0, 1)) * (settings.reconstruction_weight > 0)
        evidence += settings.appearance_weight * _compute_appearance_evidence(tiles, saliency, solid_weight)
    if settings.forest_weight:
        isolation = compute_isolation_scores(
            _compute_forest_features(tiles) if tiles.gate_score else latents, settings.forest_trees, rng
        )
        evidence += settings.forest_weight * np.log(isolation / _NEUTRAL_ISOLATION)
    if settings.farpoint_weight:
        distances = _compute_background_distances(
            latents, evidence, tiles.water_count, settings.farpoint_queries
        )
        evidence += settings.farpoint_weight * np.log((1 + distances) / (1 + _NEUTRAL_LATENT_DISTANCE))
    scores: Floats = _MAX_BACKGROUND_SCORE * np.exp(evidence)
    return scores


def _compute_appearance_evidence(tiles: Tiles, saliency: Floats, solid_weight: Floats) -> Floats:
    """Penalize whiteness (foam), elongation (wakes, wave crests) and many white tiles in a frame (glint).

    `solid_weight` discounts the whiteness of tiles that the VAE rates as solid, so that white boats keep
    their scores, even in large numbers.
    """
    whiteness = np.array(tiles.whiteness) * (1 - _SOLID_WHITENESS_DISCOUNT * solid_weight)
    glint_weight = np.minimum(whiteness / _GLINT_WHITENESS, 1)
    glint_saliencies = np.sort(saliency[whiteness > _GLINT_WHITENESS])
    glint_level = (
        max(glint_saliencies[-_GLINT_RANK], _CALM_WATER_SALIENCY)
        if len(glint_saliencies) >= _GLINT_RANK
        else _CALM_WATER_SALIENCY
    )
    _, _, width, height = np.array(tiles.extents).reshape(-1, 4).T
    evidence: Floats = (
        _CONTRAST_GAIN * np.log((10 + np.array(tiles.contrast)) / (10 + _NEUTRAL_CONTRAST))
        - _WHITENESS_PENALTY * whiteness
        - _GLINT_PENALTY * glint_weight * np.log(glint_level / _CALM_WATER_SALIENCY)
        - _ELONGATION_PENALTY * np.abs(np.log(width / height))
    )
    return evidence


def _compute_forest_features(tiles: Tiles) -> Floats:
    """Return the isolation forest's features. Using the latents changed no measured ranking."""
    areas = boxes.compute_areas(np.array(tiles.extents, np.float64).reshape(-1, 4))
    sizes = np.log(np.array([areas, np.add(tiles.contrast, 10), tiles.gate_score]))
    return np.column_stack([tiles.whiteness, *sizes])


def _compute_background_distances(
    latents: Floats, evidence: Floats, background_count: int, max_queries: int
) -> Floats:
    """Return each latent's distance from the nearest background latent.

    The background is the last `background_count` tiles and the Farpoint queries with negative `evidence`.
    Objects are not compared with each other, so similar objects in a crowd score as high as a single one.
    """
    background_indices = list(range(len(latents) - background_count, len(latents)))
    search = Farpoint(latents)
    for _ in range(min(max_queries, len(latents))):
        index = search.next_query()
        assert index is not None
        search.label(index, "")
        if evidence[index] < 0:
            background_indices.append(index)
    if len(set(background_indices)) < 2:
        return np.full(len(latents), _NEUTRAL_LATENT_DISTANCE)
    squared_norms = np.square(latents).sum(axis=1)
    squared_distances = (
        squared_norms[:, None]
        + squared_norms[background_indices]
        - 2 * latents @ latents[background_indices].T
    )
    # A background label may be wrong, so a tile is not compared with itself.
    squared_distances[background_indices, np.arange(len(background_indices))] = np.inf
    distances: Floats = np.sqrt(squared_distances.min(axis=1).clip(0))
    return distances
