"""Saved results as the messages that the console reads, and their frames as evidence."""

from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any

from masthead_shared.arrays import Pixels
from masthead_shared.errors import MastheadError
from masthead_shared.frames.evidence import EvidenceStore
from masthead_shared.frames.previews import encode_evidence
from masthead_shared.v1.alerts_pb2 import Alert
from masthead_shared.v1.console_pb2 import Preview
from masthead_shared.v1.position_pb2 import Position, PositionBasis
from masthead_shared.v1.tracks_pb2 import TrackUpdate

ImageReader = Callable[[Collection[int]], Generator[tuple[int, Pixels]]]
"""Yields the sequence number and the RGB image of each requested frame that can be read."""


@dataclass
class SavedResults:
    run_id: str
    alerts: list[Alert] = field(default_factory=list)
    frames: dict[int, TrackUpdate] = field(default_factory=dict)
    """The boxes of each frame that has an alert, keyed by the alerts' `header.sequence`."""
    final_updates: list[TrackUpdate] = field(default_factory=list)
    """The gaps, the last known positions and the end."""
    read_images: ImageReader | None = None
    has_annotated_images: bool = False
    """True if the images have boxes drawn on them, which makes them unusable for training."""
    warning: str = ""
    """Why the source images are unavailable."""


def parse_position(fields: dict[str, Any] | None) -> Position | None:
    """Convert the `position` object of an output file."""
    if fields is None:
        return None
    optional_names = "speed_m_s", "course_deg", "size_m"
    return Position(
        latitude=fields["latitude"],
        longitude=fields["longitude"],
        error_radius_m=fields["error_radius_m"],
        basis=PositionBasis.Value(f"POSITION_BASIS_{fields['basis'].upper()}"),
        time_s=fields.get("time_s", 0),
        **{name: fields.get(name) for name in optional_names},
    )


class SourceEvidenceStore:
    """Decodes the frames of `saved_results` on demand, so that they need no storage."""

    def __init__(self, store: EvidenceStore, saved_results: Sequence[SavedResults]) -> None:
        self._store, self._results = store, {results.run_id: results for results in saved_results}

    def put(self, frame: Preview) -> None:
        self._store.put(frame)

    def get(self, run_id: str, sequence: int) -> Preview | None:
        results = self._results.get(run_id)
        if not (results and results.read_images and sequence in results.frames):
            return self._store.get(run_id, sequence)
        with suppress(MastheadError), closing(results.read_images([sequence])) as images:
            for _, rgb in images:
                frame = Preview(update=results.frames[sequence], jpeg=encode_evidence(rgb))
                header = frame.update.header
                header.height, header.width = rgb.shape[:2]
                return frame
        return None
