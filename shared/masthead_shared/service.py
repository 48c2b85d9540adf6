"""What a service package exports, as `SERVICE` in its `service.py`.

All settings are loaded together, so `service.py` imports its implementation inside the factory functions:
a process then loads only the libraries of the services that it runs.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from masthead_shared.models.settings import RuntimeSettings
from masthead_shared.settings import Section
from masthead_shared.stage import Stage
from masthead_shared.worker import Worker

if TYPE_CHECKING:  # embedded runs must not load the Kafka, Redis or gRPC libraries
    from masthead_shared.connection import ClusterConnection
    from masthead_shared.runners.direct import DirectRunner


@dataclass(frozen=True)
class ServiceContext:
    """The resources that the services of one process share."""

    cluster: ClusterConnection
    runner: DirectRunner
    exit_stack: ExitStack
    """Closed after all workers have stopped."""
    settings: BaseModel
    zones_file: Path | None
    person_labels: Sequence[str]
    """This and `zones_file` are from [fuser], whose class other services cannot import."""

    def get_section[S: Section](self, section_type: type[S]) -> S:
        return next(section for _, section in self.settings if isinstance(section, section_type))


@dataclass(frozen=True)
class ClusterComponents:
    servicer: object | None = None
    workers: Sequence[Worker] = ()


@dataclass(frozen=True)
class ServiceDefinition[S: Section]:
    name: str
    settings: type[S]
    create_stage: Callable[[S, RuntimeSettings], Stage] | None = None
    create_servicer: Callable[[DirectRunner], object] | None = None
    """For a gRPC servicer that processes the caller's images without Kafka or Redis."""
    create_components: Callable[[S, ServiceContext], ClusterComponents] | None = None
    """For a gRPC servicer or workers that use the cluster connection."""
