"""Settings of the tiler."""

from typing import Literal

from pydantic import Field

from masthead_shared.settings import Section


class TilerSettings(Section):
    selection: Literal["gate", "grid"] = "gate"
    """`gate` selects tiles by saliency against the water. `grid` selects every tile, as the paper does."""
    max_tiles: int = Field(256, ge=1, le=2000)
    """Maximum number of salient tiles per keyframe. Raising it covers larger crowds and costs time on
    them."""
    faint_tiles: int = Field(72, ge=0, le=2000)
    """Maximum number of those with low saliency. Raising it finds fainter objects and costs time on every
    keyframe."""
    water_tiles: int = Field(16, ge=0, le=2000)
    """Number of background tiles that the scorer uses as a reference. Raising it costs time in every
    stage."""
    min_gate_score: float = Field(2.5, gt=0)
    """Minimum saliency of a selected tile. Raising it saves time and misses faint objects."""
    fine_above_m_per_px: float = Field(0.15, gt=0)
    """Ground sample distance above which half-size cells are also searched. Raising it is faster at high
    altitude and misses the smallest swimmers."""
    grid_tile_px: int = Field(16, ge=4, le=256)
    """Side of a grid tile. Raising it suits larger objects and lowers the score of small ones."""
    grid_stride_px: int = Field(8, ge=2, le=256)
    """Stride of the grid. Raising it saves time and centers fewer tiles on each object."""


PAPER: dict[str, object] = {"selection": "grid"}
