"""The encoder stage: computes a latent and a reconstruction error for each tile."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from masthead_encoder.inputs import extract_tile_inputs
from masthead_encoder.settings import EncoderSettings
from masthead_shared.errors import MastheadError
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.models.directory import CARD_FILENAME, ModelCard, ModelDirectory
from masthead_shared.models.network import load_network
from masthead_shared.models.settings import RuntimeSettings
from masthead_shared.stage import FrameRequirement, Job, Output, compute_version
from masthead_shared.v1.search_pb2 import Encodings, Tiles

if TYPE_CHECKING:
    from torch import nn

BUNDLED_MODELS_DIRECTORY = Path(__file__).parent / "models"
_CPU_BATCH_SIZE, _GPU_BATCH_SIZE = 256, 8192


class Encoder:
    name = "encoder"
    frame_requirement = FrameRequirement.KEYFRAME

    def __init__(self, settings: EncoderSettings, runtime: RuntimeSettings) -> None:
        model = ModelDirectory(settings.model or BUNDLED_MODELS_DIRECTORY / settings.architecture, "vae")
        self._architecture = str(model.card.architecture.get("name"))
        if self._architecture not in ("compact", "paper"):
            raise MastheadError(
                f"{model.path / CARD_FILENAME}: unknown VAE architecture {self._architecture!r}; "
                "expected 'compact' or 'paper'. Train the model again with this version."
            )
        self._network = load_network(model, runtime, _build_network)
        self.version = compute_version(settings, model.digest)

    def process(self, jobs: Sequence[Job]) -> Sequence[Output]:
        searchable_jobs = [job for job in jobs if job.is_searchable]
        for batch in [searchable_jobs] if self._network.on_gpu else [[job] for job in searchable_jobs]:
            encodings = self._encode_batch([(job.keyframe, job.segment.tiles) for job in batch])
            for job, job_encodings in zip(batch, encodings, strict=True):
                job.segment.encodings.CopyFrom(job_encodings)
        return [job.segment for job in jobs]

    def encode(self, frame: FrameBuffer, tiles: Tiles) -> Encodings:
        return self._encode_batch([(frame, tiles)])[0]

    def _encode_batch(self, tiled_frames: Sequence[tuple[FrameBuffer, Tiles]]) -> list[Encodings]:
        frame_inputs = [
            extract_tile_inputs(frame, tiles, self._architecture) for frame, tiles in tiled_frames if tiles.x
        ]
        if not frame_inputs:
            return [Encodings() for _ in tiled_frames]
        inputs = frame_inputs[0] if len(frame_inputs) == 1 else np.concatenate(frame_inputs)
        batch_size = _GPU_BATCH_SIZE if self._network.on_gpu else _CPU_BATCH_SIZE
        outputs = [
            self._network(inputs[start : start + batch_size]) for start in range(0, len(inputs), batch_size)
        ]
        split_indices = np.cumsum([len(tiles.x) for _, tiles in tiled_frames])[:-1]
        columns = (np.split(np.concatenate(column), split_indices) for column in zip(*outputs, strict=True))
        return [
            Encodings(
                latent_size=latents.shape[1] if len(latents) else 0,
                latents=latents.astype("<f4").tobytes(),
                reconstruction_error=errors.tolist(),
            )
            for latents, errors in zip(*columns, strict=True)
        ]


def _build_network(card: ModelCard) -> nn.Module:
    from masthead_encoder.networks import NETWORKS

    return NETWORKS[card.architecture["name"]]()
