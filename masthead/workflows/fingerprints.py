"""Identifies an analysis by its files and settings, so that a card's finished inputs are not repeated."""

import hashlib
from importlib.metadata import version
from pathlib import Path

from masthead.settings import Settings
from masthead.workflows.run_inputs import RunInput
from masthead_ingest.sources.factory import list_source_files
from masthead_shared.service_names import STAGES

HASHED_PREFIX_BYTES = 4096


def compute_fingerprint(item: RunInput, settings: Settings, telemetry_file: Path | None) -> str:
    """Directories and modification times are excluded, because they change when a card is mounted again."""
    digest = hashlib.sha256(version("masthead").encode())
    digest.update(settings.model_dump_json(include={"ingest", *STAGES}).encode())
    recordings = item.parts or [Path(item.location)]
    files = item.photos or [file for path in recordings for file in list_source_files(path)]
    for path in [*files, *filter(None, [telemetry_file])]:
        digest.update(ascii(path.name).encode())
        try:
            with path.open("rb") as file:
                digest.update(b"%d %b" % (path.stat().st_size, file.read(HASHED_PREFIX_BYTES)))
        except OSError:
            continue  # The analysis reports an unreadable file.
    return digest.hexdigest()
