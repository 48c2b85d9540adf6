"""Independent images with many targets, written as a COCO dataset for detector training."""

import json
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from masthead_loadtest.simulator.boats import BOAT_DIMENSIONS
from masthead_loadtest.simulator.flight import Flight, Truth
from masthead_loadtest.simulator.output_directory import (
    FORMAT_VERSION,
    SIMULATION_MARKER,
    open_output_directory,
)
from masthead_loadtest.simulator.randomness import choose_item, create_rng
from masthead_loadtest.simulator.scenario import CLASS_IDS, VARIANTS, Kind, Scenario, Target
from masthead_shared.arrays import Pixels

TRAINED_KINDS: tuple[Kind, ...] = ("swimmer", "boat", "float")
KIND_PROBABILITIES = (0.64, 0.22, 0.14)
EMPTY_PROBABILITY = 0.12
PX_PER_TARGET = 18_000
# The range of a target's size in pixels. Within it, the size follows the image's scale.
SIZE_RANGES_PX = {"swimmer": (13, 90), "boat": (16, 120), "float": (9, 50)}
TYPICAL_SIZES_M = {"swimmer": 1.3, "float": 0.9}


def _sample_scenario(rng: np.random.Generator, width: int, height: int) -> Scenario:
    px_per_m = float(np.exp(rng.uniform(np.log(8), np.log(50))))
    default_scenario = Scenario(width=width, height=height)
    return Scenario(
        seed=int(rng.integers(2**31)),
        width=width,
        height=height,
        camera="hover",
        height_m=default_scenario.focal_length_px / px_per_m,
        sea_state=rng.random(),
        glint=max(0.0, rng.uniform(-0.25, 1)),
        targets=() if rng.random() < EMPTY_PROBABILITY else _sample_targets(rng, width, height, px_per_m),
    )


def _sample_targets(rng: np.random.Generator, width: int, height: int, px_per_m: float) -> tuple[Target, ...]:
    targets: list[Target] = []
    occupied: list[tuple[complex, float]] = []
    for _ in range(max(1, round(width * height / PX_PER_TARGET * rng.uniform(0.6, 1.4)))):
        kind = TRAINED_KINDS[rng.choice(len(TRAINED_KINDS), p=KIND_PROBABILITIES)]
        variant = choose_item(rng, VARIANTS[kind])
        life_size_px = px_per_m * (
            BOAT_DIMENSIONS[variant][0][1] if kind == "boat" else TYPICAL_SIZES_M[kind]
        )
        min_size_px, max_size_px = SIZE_RANGES_PX[kind]
        size_factor = rng.uniform(0.3 if kind == "boat" else 0.75, 1.2)
        size_px = np.clip(life_size_px * size_factor, min_size_px, max_size_px * rng.uniform(0.7, 1))
        center_px = complex(rng.uniform(-0.5, 0.5) * width, rng.uniform(-0.5, 0.5) * height)
        if any(
            abs(center_px - other_center_px) < 0.7 * (size_px + other_size_px)
            for other_center_px, other_size_px in occupied
        ):
            continue
        occupied.append((center_px, size_px))
        targets.append(
            Target(
                kind=kind,
                variant=variant,
                east_m=center_px.real / px_per_m,
                north_m=center_px.imag / px_per_m,
                course_deg=rng.uniform(0, 360),
                speed_m_s=max(0.0, rng.uniform(-2, 6)),
                turn_deg_s=rng.uniform(-15, 15),
                scale=size_px / life_size_px,
            )
        )
    return tuple(targets)


def render_training_image(seed: int, image_id: int, width: int, height: int) -> tuple[Pixels, list[Truth]]:
    """Render a random scenario with random blur, exposure, color cast and noise."""
    rng = create_rng(seed, "still", image_id)
    flight = Flight(_sample_scenario(rng, width, height))
    blurred = cv2.GaussianBlur(flight.picture(0).astype(np.float32), (0, 0), rng.uniform(0.2, 0.8))
    gains = rng.uniform(0.75, 1.2) * rng.uniform(0.93, 1.07, 3).astype(np.float32)
    noise = rng.uniform(0, 3) * rng.standard_normal((height, width, 1), np.float32)
    return np.asarray(np.clip(blurred * gains + noise, 0, 255), np.uint8), flight.truth(0)


def write_training_images(
    output_directory: Path,
    image_count: int,
    *,
    seed: int = 0,
    width: int = 640,
    height: int = 640,
    overwrite: bool = False,
    on_image: Callable[[], object] = lambda: None,
) -> None:
    """Write `image_count` JPEGs and `annotations.json`, calling `on_image` after each image."""
    images: list[dict[str, object]] = []
    annotations: list[dict[str, object]] = []
    with open_output_directory(output_directory, overwrite) as staging_directory:
        for image_id in range(1, image_count + 1):
            image, truths = render_training_image(seed, image_id, width, height)
            name = f"{image_id:06d}.jpg"
            quality = [cv2.IMWRITE_JPEG_QUALITY, int(create_rng(seed, "jpeg", image_id).integers(70, 96))]
            _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), quality)
            (staging_directory / name).write_bytes(jpeg.tobytes())
            images.append({"id": image_id, "file_name": name, "width": width, "height": height})
            for truth in truths:
                annotations.append(
                    {"id": len(annotations) + 1, "image_id": image_id, **_to_annotation(truth)}
                )
            on_image()
        coco = {
            "info": {"description": SIMULATION_MARKER, "format_version": FORMAT_VERSION, "seed": seed},
            "categories": [{"id": CLASS_IDS[kind], "name": kind} for kind in TRAINED_KINDS],
            "images": images,
            "annotations": annotations,
        }
        (staging_directory / "annotations.json").write_text(json.dumps(coco), encoding="utf-8")


def _to_annotation(truth: Truth) -> dict[str, object]:
    box = [round(side, 1) for side in truth.box]
    return {
        "category_id": CLASS_IDS[truth.label],
        "bbox": box,
        "area": round(box[2] * box[3], 1),
        "iscrowd": 0,
    }
