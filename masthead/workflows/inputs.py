"""Input handling that the commands and the Python API share."""

from pathlib import Path

from masthead_ingest.frame import Source
from masthead_ingest.settings import IngestSettings
from masthead_ingest.sources.detections import SuppliedDetections, read_detections
from masthead_ingest.sources.images import find_images
from masthead_ingest.sources.skipped_media import list_unsupported_images


def load_detections(
    path: str | Path | None, source: Source, settings: IngestSettings
) -> tuple[SuppliedDetections | None, list[str]]:
    """Return the detections in `path`, if one is given, and all warnings about them and `source`."""
    detections = read_detections(Path(path), settings) if path else None
    mismatches = detections.list_warnings(source.info) if detections else ()
    return detections, [*source.info.warnings, *(f"{path}: {mismatch}" for mismatch in mismatches)]


def list_images(location: Path) -> list[Path]:
    """Unsupported formats are included, so that a scan reports each such file as not searched."""
    return [*find_images(location), *list_unsupported_images(location)]
