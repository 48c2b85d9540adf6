"""Settings of VAE training."""

from typing import Literal

from pydantic import Field

from masthead_shared.settings import Section

TILER_OVERRIDES = {"faint_tiles": 160, "water_tiles": 64}
"""Tiler settings for training. The VAE learns the background, of which the defaults select few tiles."""


class VaeTrainingSettings(Section):
    architecture: Literal["compact", "paper"] = "compact"
    """The VAE to train."""
    steps: int = Field(12_000, ge=1)
    """Number of optimizer steps. Raising it fits the background better and takes longer."""
    max_tiles: int = Field(80_000, ge=1)
    """Maximum number of training tiles, sampled uniformly from all frames. Each takes 3 KB of memory."""
    seed: int = Field(0, ge=0)
    """Seed for tile sampling, weight initialization and batch sampling."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` selects CUDA if torch finds a GPU."""
    data: tuple[str, ...] = ()
    """Descriptions of the training data, with credits, for the model card."""
    licence: str = "unspecified"
    """The value of the model card's `licence` key."""
