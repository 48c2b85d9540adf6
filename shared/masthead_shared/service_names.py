"""The service names and the pipeline order. The CLI imports this at startup, so it has no dependencies."""

from enum import StrEnum, auto


class ServiceName(StrEnum):
    """Each has a package `masthead_<name>`. The order defines the pipeline and the default gRPC ports."""

    ingest = auto()
    tiler = auto()
    encoder = auto()
    scorer = auto()
    detector = auto()
    assist = auto()
    fuser = auto()
    evaluation = auto()
    gateway = auto()


SERVICE_NAMES = tuple(name.value for name in ServiceName)
STAGES = SERVICE_NAMES[1 : SERVICE_NAMES.index("fuser") + 1]
"""The services that process segments, in pipeline order."""
