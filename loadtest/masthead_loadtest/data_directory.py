"""Locates the real data sets, which are not part of the repository."""

import os
from pathlib import Path

from masthead_shared.errors import MastheadError


class MissingReferenceError(MastheadError):
    """A data set or program is absent, so the measurement that needs it is skipped."""


def get_data_path(name: str) -> Path:
    path = Path(os.environ.get("MASTHEAD_DATA", "../shared/data"), name)
    if not path.exists():
        raise MissingReferenceError(
            f"{path} does not exist. Set MASTHEAD_DATA to the directory of data sets."
        )
    return path
