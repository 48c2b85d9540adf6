"""Plans `masthead run --console` for an output directory that may already contain results."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from masthead.outputs.summary import SUMMARY_FILE
from masthead.review.saved_run import read_summary
from masthead.workflows.stream_names import derive_stream_names
from masthead_shared.errors import MastheadError


@dataclass
class ResumptionPlan:
    finished_runs: dict[Path, Path] = field(default_factory=dict)
    """Maps the result directory of each recording that needs no analysis to that recording."""
    locations_by_name: dict[str, str] = field(default_factory=dict)
    """The other sources, keyed by the name of a subdirectory that has no results."""


def plan_resumption(locations: Sequence[str], output_directory: Path) -> ResumptionPlan:
    plan, names = ResumptionPlan(), derive_stream_names(locations)
    for location, base_name in zip(locations, names, strict=True):
        for number in count(1):
            name = base_name if number == 1 else f"{base_name}-{number}"
            directory = output_directory / name
            if (
                (number > 1 and name in names)
                or name in plan.locations_by_name
                or directory in plan.finished_runs
            ):
                continue
            if not (directory / SUMMARY_FILE).exists():
                plan.locations_by_name[name] = location
                break
            if _is_finished_run(directory, Path(location)):
                plan.finished_runs[directory] = Path(location)
                break
    return plan


def _is_finished_run(directory: Path, recording: Path) -> bool:
    """The change time is compared, because a file that was moved into place keeps its modification time."""
    try:
        summary = read_summary(directory)
        is_unchanged = recording.stat().st_ctime <= (directory / SUMMARY_FILE).stat().st_mtime
        return summary.replay and not summary.partial and is_unchanged and recording.samefile(summary.source)
    except MastheadError, OSError:
        return False
