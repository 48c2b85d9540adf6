"""Synthetic images of water, and functions that run the tiler, the encoder and the scorer on them."""

from functools import cache

import cv2
import numpy as np

from masthead_encoder.settings import EncoderSettings
from masthead_encoder.stage import Encoder
from masthead_scorer.settings import ScorerSettings
from masthead_scorer.stage import Scorer
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.frames.store import MemoryFrameStore
from masthead_shared.geometry import boxes
from masthead_shared.models.settings import RuntimeSettings
from masthead_shared.stage import apply_segments
from masthead_shared.v1.segment_pb2 import FrameRef, Segment
from masthead_tiler.settings import TilerSettings
from masthead_tiler.stage import Tiler

ORANGE, WHITE, WETSUIT = (240, 110, 30), (240, 240, 240), (12, 12, 14)


def create_water_image(width=1280, height=720, seed=0):
    rng = np.random.default_rng(seed)
    wave_texture = cv2.resize(rng.normal(0, 5, (height // 6 + 1, width // 12 + 1)), (width, height))
    gradient = np.linspace(-12, 12, width)
    noise = rng.standard_normal((height, width, 3), np.float32) * 1.5
    return ((wave_texture + gradient)[..., None] + noise + (40, 100, 120)).clip(0, 255).astype(np.uint8)


def draw_ellipse(rgb, x, y, width, height, color=ORANGE):
    """Draw an ellipse centered on `x`, `y`, and return its box."""
    cv2.ellipse(rgb, ((x, y), (width, height), 0), color, -1, cv2.LINE_AA)
    return np.array([x - width / 2, y - height / 2, width, height])


def add_glint(rgb, count, seed=0):
    rng = np.random.default_rng(seed)
    for x, y in rng.integers(rgb.shape[1::-1], size=(count, 2)).tolist():
        draw_ellipse(rgb, x, y, rng.uniform(1, 6), rng.uniform(1, 3), (255, 250, 240))


@cache
def get_encoder(architecture="compact", engine="onnx"):
    return Encoder(
        EncoderSettings(architecture=architecture), RuntimeSettings(device="cpu", cpu_engine=engine)
    )


def run_stages(rgb, stages, **fields):
    store = MemoryFrameStore()
    store.put({"key": FrameBuffer.from_rgb(rgb)})
    segment = Segment(**{"frames": [FrameRef(key="key")], **fields})
    for stage in stages:
        (segment,) = apply_segments(stage, [segment], {}, store)
    return segment


def create_stages(**scorer_settings):
    return [Tiler(TilerSettings()), get_encoder(), Scorer(ScorerSettings(**scorer_settings))]


def find_regions(rgb, **scorer_settings):
    return list(run_stages(rgb, create_stages(**scorer_settings)).regions)


def filter_by_score(regions, min_score=8):
    return [region for region in regions if region.score > min_score]


def compute_best_ious(regions, expected_boxes):
    """Return the highest IoU of each expected box with any region."""
    return boxes.compute_iou(np.array(expected_boxes), boxes.to_array(region.box for region in regions)).max(
        axis=1, initial=0
    )
