"""The interface of the long-running tasks of `masthead serve`. Each runs on its own thread."""

from threading import Event
from typing import Protocol


class Worker(Protocol):
    name: str

    @property
    def healthy(self) -> bool:
        """False before `run` starts and while it is stalled."""

    def run(self, stop: Event) -> None:
        """Run until `stop` is set, then shut down gracefully. An exception terminates the process."""
