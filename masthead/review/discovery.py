"""Finds the saved results in a directory."""

from pathlib import Path

from masthead.outputs.event_log import EVENTS_FILE
from masthead.outputs.scan_writer import SCAN_FILE
from masthead.review.results import SavedResults
from masthead.review.saved_run import read_saved_run
from masthead.review.saved_scan import read_saved_scan
from masthead.settings import Settings
from masthead_shared.errors import MastheadError


def read_directory(
    directory: Path, settings: Settings, source: Path | None
) -> tuple[Path, list[SavedResults]]:
    """Return the journal's directory, which is the `--out` of the original command, and the results."""
    if source and not source.exists():
        raise MastheadError(f"{source}: does not exist. Check --source.")
    if (directory / SCAN_FILE).is_file():
        return directory, [read_saved_scan(directory, settings, source)]
    if (directory / EVENTS_FILE).is_file():
        return directory.resolve().parent, [read_saved_run(directory, settings, source)]
    run_directories = sorted(path.parent for path in directory.glob(f"*/{EVENTS_FILE}"))
    if not run_directories:
        raise MastheadError(f"{directory}: contains no results. Specify the --out of a run or a scan.")
    if source and len(run_directories) > 1:
        raise MastheadError(
            f"--source describes one run, but {directory} contains {len(run_directories)}. Specify one."
        )
    return directory, [read_saved_run(path, settings, source) for path in run_directories]
