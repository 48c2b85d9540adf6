"""Real imagery for a flight: objects cut out of labeled frames, and a patch of their water."""

import math
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from masthead_loadtest.simulator.randomness import create_rng
from masthead_loadtest.simulator.scenario import Kind
from masthead_loadtest.simulator.sprite import Sprite
from masthead_loadtest.simulator.texture import PERIOD_TEXELS
from masthead_shared.arrays import Pixels
from masthead_shared.datasets.cutouts import Cutout, extract_cutout
from masthead_shared.datasets.labels import LabeledFrame, read_labels
from masthead_shared.errors import MastheadError
from masthead_shared.geometry import boxes

MAX_SAMPLED_FRAMES = 24
SEAM_PX = 96
"""Width of the cross-fade that makes a water patch periodic."""
PATCH_CANDIDATE_COUNT = 30

# Masthead's labels, SeaDronesSee's, and the class ids of a MOTChallenge sequence without class names.
LABELS_BY_KIND: dict[Kind, set[str]] = {
    "swimmer": {"swimmer", "person", "human", "1"},
    "boat": {"boat", "jetski", "2"},
    "float": {"float", "buoy", "life_saving_appliances", "3"},
}
LENGTH_RANGES_M: dict[Kind, tuple[float, float]] = {
    "swimmer": (0.8, 1.8),
    "boat": (3.5, 8.0),
    "float": (0.6, 1.6),
}


class CutoutLibrary:
    """The cutouts and the water texture of a seeded sample of a labeled dataset."""

    def __init__(self, source: Path, seed: int) -> None:
        rng = create_rng(seed, "footage")
        frames = read_labels(source)
        self._cutouts: dict[Kind, list[Cutout]] = defaultdict(list)
        patch = None
        for index in rng.permutation(len(frames))[:MAX_SAMPLED_FRAMES].tolist():
            image = frames[index].load_image()
            self._extract_cutouts(frames[index], image)
            if patch is None:
                patch = _find_background_patch(frames[index], image, rng)
        if patch is None:
            raise MastheadError(
                f"{source}: no frame has an unlabeled square of water. Give frames of open water"
            )
        if not self._cutouts:
            raise MastheadError(
                f"{source}: no object can be cut out. Give frames with labeled swimmers, boats or floats"
            )
        self.water_color = np.asarray(patch.mean(axis=(0, 1)), np.float32)
        self.ripples = _extract_periodic_ripples(patch)

    @property
    def kinds(self) -> list[Kind]:
        """The kinds that have at least one cutout."""
        return [kind for kind in LABELS_BY_KIND if kind in self._cutouts]

    def create_sprite(self, kind: Kind, target_index: int, px_per_m: float) -> Sprite | None:
        """Use one of the cutouts closest to life size. Return None if there is none of `kind`."""
        cutouts = self._cutouts.get(kind)
        if not cutouts:
            return None
        lengths_px = np.array([max(cv2.minAreaRect(cutout.hull)[1]) for cutout in cutouts])
        texels_m = np.clip(lengths_px / px_per_m, *LENGTH_RANGES_M[kind]) / lengths_px
        log_scale_errors = np.abs(np.log(texels_m * px_per_m))
        candidates = np.flatnonzero(log_scale_errors <= log_scale_errors.min() + 0.3)
        cutout_index = int(candidates[target_index % len(candidates)])
        return self._align_cutout(cutouts[cutout_index], float(texels_m[cutout_index]), px_per_m)

    def _extract_cutouts(self, frame: LabeledFrame, image: Pixels) -> None:
        for kind, labels in LABELS_BY_KIND.items():
            for labeled_object in frame.objects:
                if labeled_object.label.lower() in labels and (
                    cutout := extract_cutout(image, labeled_object.box)
                ):
                    self._cutouts[kind].append(cutout)

    def _align_cutout(self, cutout: Cutout, texel_m: float, px_per_m: float) -> Sprite:
        """Rotate `cutout` so that its long axis lies along +x, with the narrower end (the bow) forward."""
        center, (width, height), angle_deg = cv2.minAreaRect(cutout.hull)
        outline = (cutout.hull - center) @ [1, 1j]
        angle_deg += 90 if height > width else 0
        moments = cv2.moments(cutout.hull)
        centroid_offset = complex(moments["m10"], moments["m01"]) / moments["m00"] - complex(*center)
        if (centroid_offset * np.exp(-1j * math.radians(angle_deg))).real > 0:
            angle_deg += 180

        side_px = math.ceil(math.hypot(*cutout.alpha.shape)) + 2
        pivot = np.array(center) - 0.5
        matrix = cv2.getRotationMatrix2D(pivot.tolist(), angle_deg, 1)
        matrix[:, 2] += (side_px - 1) / 2 - pivot
        alpha = cutout.alpha[..., None]
        # Replace the source's water color with this flight's in semi-transparent pixels.
        color = np.clip(cutout.pixels + (1 - alpha) * (self.water_color - cutout.water_color), 0, 255)
        image = cv2.warpAffine(
            np.dstack([color * alpha, 255 * alpha]), matrix, (side_px, side_px), flags=cv2.INTER_CUBIC
        )
        side_texels = min(side_px, math.ceil(1.3 * side_px * texel_m * px_per_m))
        image = cv2.resize(image, (side_texels, side_texels), interpolation=cv2.INTER_AREA)
        outline_m = (outline * np.exp(-1j * math.radians(angle_deg))).conjugate() * texel_m
        return Sprite(np.clip(image, 0, 255).astype(np.uint8), texel_m * side_px / side_texels, outline_m)


def _find_background_patch(frame: LabeledFrame, image: Pixels, rng: np.random.Generator) -> Pixels | None:
    """Return the random unlabeled square least likely to contain a wake, a mask or a missed object."""
    height, width = image.shape[:2]
    side_px = min(PERIOD_TEXELS + SEAM_PX, height * 2 // 3, width * 2 // 3)
    corners = rng.integers((width - side_px + 1, height - side_px + 1), size=(PATCH_CANDIDATE_COUNT, 2))
    squares = np.hstack([corners, np.full((PATCH_CANDIDATE_COUNT, 2), float(side_px))])
    labeled_boxes = np.array([labeled_object.box for labeled_object in frame.objects]).reshape(-1, 4)
    is_empty = ~boxes.compute_intersection_areas(squares, labeled_boxes).any(axis=1)
    patches = [image[y : y + side_px, x : x + side_px] for x, y in corners[is_empty]]
    return min(patches, key=_compute_max_local_contrast, default=None)


def _compute_max_local_contrast(patch: Pixels) -> float:
    small = cv2.resize(patch, (76, 76), interpolation=cv2.INTER_AREA)
    return float(cv2.absdiff(small, cv2.medianBlur(small, 15)).max())


def _extract_periodic_ripples(patch: Pixels) -> Pixels:
    """Return the high-pass filtered `patch`, centered on 128 and made seamlessly periodic."""
    water = cv2.resize(patch, (PERIOD_TEXELS + SEAM_PX, PERIOD_TEXELS + SEAM_PX)).astype(np.float32)
    ripples = water - cv2.blur(water, (61, 61))
    # Sine and cosine weights preserve the variance of two uncorrelated signals.
    fade = np.linspace(0, np.pi / 2, SEAM_PX)[:, None, None]
    for _ in range(2):
        ripples[:SEAM_PX] = np.sin(fade) * ripples[:SEAM_PX] + np.cos(fade) * ripples[PERIOD_TEXELS:]
        ripples = ripples[:PERIOD_TEXELS].swapaxes(0, 1)
    return np.ascontiguousarray(np.clip(ripples + 128.5, 0, 255), np.uint8)
