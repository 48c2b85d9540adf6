"""Settings of the scorer."""

from typing import Literal

from pydantic import Field

from masthead_shared.settings import Section

PaperMethod = Literal["reconstruction", "forest_raw", "forest_latents", "farpoint_raw", "farpoint_latents"]


class ScorerSettings(Section):
    method: Literal["combined"] | PaperMethod = "combined"
    """`combined` uses the five weights below. Each other value selects one of the tile paper's five
    methods."""
    gate_weight: float = Field(1.0, ge=0, le=4)
    """Exponent of the saliency (gate) score. Values other than 1 shift the scale that later stages'
    thresholds assume."""
    appearance_weight: float = Field(1.0, ge=0, le=4)
    """Weight of color, contrast and shape. Raising it lowers the scores of glint, foam, wakes and white
    objects."""
    reconstruction_weight: float = Field(0.4, ge=0, le=4)
    """Weight of the VAE's reconstruction error. Raising it favors solid shapes over faint swimmers."""
    forest_weight: float = Field(1.0, ge=0, le=4)
    """Weight of the isolation forest. Raising it favors rare objects and lowers the scores in a crowd."""
    farpoint_weight: float = Field(0.3, ge=0, le=4)
    """Weight of Farpoint. Raising it favors tiles unlike all the background, including rare foam."""
    forest_trees: int = Field(24, ge=1, le=1000)
    """Number of trees in the combined method's forest. Raising it reduces score variance and costs time."""
    farpoint_queries: int = Field(16, ge=1, le=10000)
    """Number of Farpoint queries per keyframe. Raising it finds more kinds of background and costs time."""
    max_regions: int = Field(256, ge=1, le=2000)
    """Maximum number of regions per keyframe. Raising it makes messages larger."""


PAPER: dict[str, object] = {"method": "forest_latents", "farpoint_queries": 300, "max_regions": 100}
