"""The load shapes. The command line imports this at start-up, so it has no third-party imports."""

from typing import Literal

Shape = Literal["steady", "ramp", "burst", "soak"]

DEFAULT_STEP_DURATIONS_S: dict[Shape, float] = {"steady": 60, "ramp": 30, "burst": 30, "soak": 3600}
