"""Progress bars and final summaries on the terminal."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from masthead.cli.exits import print_error, print_warning
from masthead.outputs.formatting import format_count
from masthead.outputs.html_report import REPORT_FILE
from masthead.outputs.summary import RunSummary, ScanSummary, SearchSummary
from masthead.terminal import sanitize_text
from masthead.workflows.reporter import MessageHandler


def create_progress_bars(*, is_visible: bool = True) -> Progress:
    """The bars are drawn only if stderr is a terminal. Task descriptions must already be sanitized."""
    console = Console(stderr=True)
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=4,
        disable=not (is_visible and console.is_terminal),
    )


class TerminalReporter:
    """Implements `masthead.workflows.reporter.Reporter`."""

    report_warning = staticmethod(print_warning)
    report_error = staticmethod(print_error)

    def report_run(self, summary: RunSummary, directory: Path, elapsed_s: float) -> None:
        suffix = " (simulated)" if summary.simulated else ""
        gap_count = _format_count(len(summary.gaps), "gap")
        _print_summary(
            f"{directory.name}{suffix}: {_format_count(summary.frames, 'frame')}, "
            f"{summary.duration_s:.1f} s of video, "
            f"in {elapsed_s:.1f} s ({summary.frames / elapsed_s:.0f} frames a second)",
            f"{_format_count(summary.tracks, 'track')}{_format_labels(summary.labels)}, "
            f"{_format_count(summary.alerts, 'alert')}",
            {
                "Not analysed": summary.gaps and f"{summary.not_analysed_s:.1f} s in {gap_count}",
                "Partial": summary.partial_reason,
                "Marked-up video": summary.video_error,
            },
            directory,
        )

    def report_scan(self, summary: ScanSummary, directory: Path, elapsed_s: float) -> None:
        object_count = _format_count(sum(summary.labels.values()), "named object")
        _print_summary(
            f"{_format_count(summary.images, 'picture')} searched in {elapsed_s:.1f} s",
            f"{object_count}{_format_labels(summary.labels)}; anomalies ranked: {summary.anomalies}",
            {
                "Possible people, too faint to count above": summary.possible_people,
                "Not searched": summary.skipped and _format_count(len(summary.skipped), "picture"),
                "Partial": summary.partial_reason,
            },
            directory,
        )

    def report_search(self, summary: SearchSummary, directory: Path) -> None:
        suffix = " (simulated)" if summary.simulated else ""
        _print_summary(
            f"Merged list of {_format_count(len(summary.sources), 'source')}{suffix}",
            f"{_format_count(sum(summary.labels.values()), 'object')}{_format_labels(summary.labels)}",
            {
                "People lost in view": summary.people_lost_in_view,
                "Possible people, too faint to count above": summary.possible_people,
                "Not analysed": summary.not_analysed_s and f"{summary.not_analysed_s:.1f} s",
                "Partial": summary.partial_reason,
            },
            directory,
        )

    def report_reuse(self, directory: Path) -> None:
        print(sanitize_text(f"{directory.name}: already analysed. Use --overwrite to repeat it."), flush=True)

    @contextmanager
    def report_progress(
        self, description: str, total: int | None = None, *, is_visible: bool = True
    ) -> Iterator[Callable[..., None]]:
        with create_progress_bars(is_visible=is_visible) as bars:
            task = bars.add_task(sanitize_text(description), total=total)

            def update_task(description: str = description, **counts: Any) -> None:
                bars.update(task, description=sanitize_text(description), **counts)

            yield update_task

    def create_live_handler(self, stream: str) -> MessageHandler:
        from masthead.cli.event_printers import LiveRunPrinter

        return LiveRunPrinter(stream).print_message


def _print_summary(title: str, totals: str, warnings: Mapping[str, object], directory: Path) -> None:
    """`warnings` maps headings to values; empty values are omitted."""
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    console.print(sanitize_text(title), style="bold")
    console.print(sanitize_text(f"  {totals}"))
    for heading, value in warnings.items():
        if value:
            console.print(sanitize_text(f"  {heading}: {value}"), style="yellow")
    console.print(sanitize_text(f"  Report: {directory / REPORT_FILE}"))


_format_count = partial(format_count, number_format="d")


def _format_labels(labels: Mapping[str, int]) -> str:
    counts = ", ".join(f"{label} {count}" for label, count in labels.items())
    return f" ({counts})" if counts else ""
