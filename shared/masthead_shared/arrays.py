"""Type aliases for NumPy arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Pixels = NDArray[Any]
"""uint8, shaped (height, width) for gray or (height, width, 3) for RGB. OpenCV's stubs drop the dtype."""
Floats = NDArray[np.floating[Any]]
