"""Trains a bundled VAE on the data set whose license permits distributing the weights.

This script only supplies tiled frames, which takes ingest, the tiler and the simulator. The recipes and the
training code are in `masthead_encoder.training`.
"""

import argparse
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from masthead_encoder.stage import BUNDLED_MODELS_DIRECTORY
from masthead_encoder.training import train_vae
from masthead_encoder.training.recipes import FRAME_STEPS, RECIPES, SIMULATED_SEEDS
from masthead_encoder.training.sampling import filter_tiles
from masthead_encoder.training.settings import TILER_OVERRIDES
from masthead_ingest.sources.images import load_image
from masthead_loadtest.simulator.flight import Flight
from masthead_loadtest.simulator.scenario import Scenario
from masthead_shared.datasets.labels import read_labels
from masthead_shared.frames.buffer import FrameBuffer, downsample_image
from masthead_shared.frames.tiles import get_tile_boxes
from masthead_shared.geometry import boxes
from masthead_shared.v1.search_pb2 import Tiles
from masthead_tiler.settings import PAPER, TilerSettings
from masthead_tiler.stage import Tiler

MAX_UNLABELED_SALIENCY = 6
"""Tiles of unlabeled images at or above this saliency may contain objects, and are excluded."""


def read_paper_frames(dataset_directory: Path) -> Iterator[tuple[FrameBuffer, Tiles]]:
    tiler, rng = Tiler(TilerSettings.model_validate(PAPER)), np.random.default_rng(0)
    for path in sorted(dataset_directory.glob("high/*.jpg")):
        frame = FrameBuffer.from_rgb(load_image(path))
        yield frame, tiler.select_tiles(frame, rng)


def read_background_frames(dataset_directory: Path) -> Iterator[tuple[FrameBuffer, Tiles]]:
    """Yield frames with background tiles. Labels are used only to exclude tiles that contain objects."""
    tiler, rng = Tiler(TilerSettings.model_validate(TILER_OVERRIDES)), np.random.default_rng(0)
    for subset, step in FRAME_STEPS.items():
        for labeled in read_labels(dataset_directory / subset)[::step]:
            rgb, objects = (
                labeled.load_image(),
                np.array([item.box for item in labeled.objects]).reshape(-1, 4),
            )
            for factor in (1, 2):
                frame = FrameBuffer.from_rgb(downsample_image(rgb, factor))
                tiles = tiler.select_tiles(frame, rng)
                overlaps = boxes.compute_intersection_areas(get_tile_boxes(tiles), objects / factor).sum(
                    axis=1
                )
                yield frame, filter_tiles(tiles, overlaps == 0)
    for path in sorted(dataset_directory.glob("unlabelled/*.jpg")):
        frame = FrameBuffer.from_rgb(downsample_image(load_image(path), 2))
        tiles = tiler.select_tiles(frame, rng)
        yield frame, filter_tiles(tiles, np.array(tiles.gate_score) < MAX_UNLABELED_SALIENCY)
    tiler = Tiler(TilerSettings(faint_tiles=16, water_tiles=8))
    for seed in SIMULATED_SEEDS:
        width, height = ((640, 360), (1280, 720))[seed % 2]
        sea_state, glint = rng.uniform(0.4, 1), rng.uniform(0, 1)
        scenario = Scenario(
            seed=seed, width=width, height=height, targets=(), sea_state=sea_state, glint=glint
        )
        frame = FrameBuffer.from_rgb(Flight(scenario).picture(0))
        tiles = tiler.select_tiles(frame, rng)
        yield frame, filter_tiles(tiles, np.ones(len(tiles.x), bool))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("architecture", choices=RECIPES)
    architecture = parser.parse_args().architecture
    dataset_directory = Path(os.environ.get("MASTHEAD_DATA", "../shared/data")) / "seadronessee"
    tiled_frames = (
        read_paper_frames(dataset_directory)
        if architecture == "paper"
        else read_background_frames(dataset_directory)
    )
    with tempfile.TemporaryDirectory() as temporary_directory:
        output_directory = Path(temporary_directory) / architecture
        train_vae(
            tiled_frames,
            output_directory,
            RECIPES[architecture],
            on_progress=lambda completed_steps, loss: print(completed_steps, f"{loss:.2f}"),
        )
        shutil.copytree(output_directory, BUNDLED_MODELS_DIRECTORY / architecture, dirs_exist_ok=True)


if __name__ == "__main__":
    main()
