"""An output directory whose files appear only when all are complete."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from masthead_shared.errors import MastheadError

FORMAT_VERSION = 1
SIMULATION_MARKER = "Simulated by masthead simulate"


@contextmanager
def open_output_directory(directory: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a staging directory, and on success move its files into `directory`.

    A non-empty `directory` requires `overwrite`. Existing files with other names are kept.
    """
    try:
        directory.mkdir(parents=True, exist_ok=True)
        if not overwrite and any(directory.iterdir()):
            raise MastheadError(f"{directory} is not empty: choose another directory, or pass --overwrite")
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=directory) as name:
            staging_directory = Path(name)
            yield staging_directory
            for file in [path for path in staging_directory.rglob("*") if path.is_file()]:
                destination = directory / file.relative_to(staging_directory)
                destination.parent.mkdir(exist_ok=True)
                file.replace(destination)
    except OSError as error:
        raise MastheadError(
            f"Cannot write to {directory}: {error.strerror}. Choose another directory"
        ) from error
