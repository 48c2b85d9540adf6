"""Settings of the encoder."""

from pathlib import Path
from typing import Literal

from masthead_shared.settings import Section


class EncoderSettings(Section):
    architecture: Literal["compact", "paper"] = "compact"
    """The bundled VAE to run. `paper` reads raw RGB tiles and is much slower per tile."""
    model: Path | None = None
    """A model directory written by `masthead train vae`, used instead of the bundled VAE."""


PAPER: dict[str, object] = {"architecture": "paper"}
