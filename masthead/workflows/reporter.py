"""How a workflow reports its progress and results to the caller."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from masthead.outputs.summary import RunSummary, ScanSummary, SearchSummary
    from masthead_shared.v1.alerts_pb2 import Alert
    from masthead_shared.v1.tracks_pb2 import TrackUpdate

type MessageHandler = Callable[[TrackUpdate | Alert], None]


class Outcome(IntEnum):
    """The result of a workflow, in order of severity."""

    COMPLETE = 0
    PARTIAL = 1
    FAILED = 2


class Reporter(Protocol):
    """Live streams run concurrently, so the methods may be called from several threads."""

    def report_warning(self, text: str) -> None: ...

    def report_error(self, error: object) -> None: ...

    def report_run(self, summary: RunSummary, directory: Path, elapsed_s: float) -> None: ...

    def report_scan(self, summary: ScanSummary, directory: Path, elapsed_s: float) -> None: ...

    def report_search(self, summary: SearchSummary, directory: Path) -> None: ...

    def report_reuse(self, directory: Path) -> None:
        """Report that `directory` already has the complete results of a card's input."""

    def report_progress(
        self, description: str, total: int | None = None, *, is_visible: bool = True
    ) -> AbstractContextManager[Callable[..., None]]:
        """Yield a function that updates the task's `description`, `completed` or `total` by keyword."""

    def create_live_handler(self, stream: str) -> MessageHandler:
        """Return a function that receives each message of the live stream named `stream`."""
