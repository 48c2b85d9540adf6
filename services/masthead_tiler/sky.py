"""Sky segmentation on the block grid."""

import numpy as np

from masthead_shared.arrays import Array
from masthead_shared.v1.header_pb2 import Header

_MIN_SKY_LUMA = 110
_MAX_SKY_SPECULAR_ENERGY = 0.6
_MIN_SKYLINE_STEP = 12
_MIN_SKYLINE_FRACTION = 0.7
_TELEMETRY_MARGIN_DEG = 10


def may_contain_sky(header: Header) -> bool:
    """Return False if telemetry puts the whole frame well below the horizon."""
    telemetry = header.telemetry
    if not (telemetry.HasField("pitch_deg") and telemetry.HasField("horizontal_fov_deg")):
        return True
    return telemetry.pitch_deg < telemetry.horizontal_fov_deg / 2 + _TELEMETRY_MARGIN_DEG


def compute_sky_mask(luma: Array, specular_energy: Array) -> Array:
    """Mark the bright, smooth blocks between the top edge and a skyline that spans most columns."""
    is_sky = np.logical_and.accumulate(
        (luma > _MIN_SKY_LUMA) & (specular_energy < _MAX_SKY_SPECULAR_ENERGY), axis=0
    )
    depth, columns = is_sky.sum(axis=0), np.arange(luma.shape[1])
    luma_above = luma[np.maximum(depth - 2, 0), columns]
    luma_below = luma[np.minimum(depth + 1, len(luma) - 1), columns]
    has_skyline = (depth > 0) & (depth < len(luma)) & (luma_above - luma_below > _MIN_SKYLINE_STEP)
    return is_sky if has_skyline.mean() >= _MIN_SKYLINE_FRACTION else np.zeros_like(is_sky)
