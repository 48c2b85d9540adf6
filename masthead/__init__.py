"""Find and track swimmers, boats and unknown objects in drone video over water.

for track in masthead.track("flight.mp4"):
    print(track.number, track.label, track.box)
"""

from typing import TYPE_CHECKING

from masthead_shared.errors import MastheadError

if TYPE_CHECKING:
    from masthead.api import messages, scan, track
    from masthead.positions import Position
    from masthead.results import Anomaly, Box, Detection, NotAnalysedWarning, Point, Still, Track

__all__ = [
    "Anomaly",
    "Box",
    "Detection",
    "MastheadError",
    "NotAnalysedWarning",
    "Point",
    "Position",
    "Still",
    "Track",
    "messages",
    "scan",
    "track",
]


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> object:
    """Import the API on first use, so that the command starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'masthead' has no attribute {name!r}")
    from masthead import api, results

    return getattr(results if hasattr(results, name) else api, name)
