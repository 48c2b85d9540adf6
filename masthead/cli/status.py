"""`masthead status`: replicas, lag and stream health, with a resolution for each problem."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from masthead.cli.exits import ExitCode
from masthead.cli.options import (
    DEFAULT_CLUSTER_ADDRESS,
    ClusterOption,
    ConfigOption,
    Profile,
    resolve_settings,
)
from masthead.cli.tables import format_table
from masthead.terminal import sanitize_text

if TYPE_CHECKING:
    from masthead.status.report import StatusReport

ReleaseOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The Helm release.  [default: masthead]")
]
NamespaceOption = Annotated[
    str | None, typer.Option("--namespace", "-n", metavar="NAME", help="[default: the context's]")
]
ContextOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="A context of the kubeconfig.  [default: its current one]")
]

_MAX_LISTED_SUBJECTS = 10


def show_status(
    release: ReleaseOption = None,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
    cluster: ClusterOption = DEFAULT_CLUSTER_ADDRESS,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    config: ConfigOption = None,
) -> None:
    """Show a cluster's replicas, lag and streams, and what to do about each problem. Exits with 3 if any."""
    from masthead.status.collection import collect_status

    settings = resolve_settings(Profile.default, config).client
    report = collect_status(cluster, settings, release, namespace, context)
    typer.echo(json.dumps(asdict(report)) if as_json else "\n".join(_format_report(report)))
    if report.problems:
        raise typer.Exit(ExitCode.PARTIAL)


def _format_report(report: StatusReport) -> list[str]:
    lines = [sanitize_text(f"Release {report.release}")] if report.release else []
    lines += [*format_table(report.format_service_rows()), ""]
    if report.streams:
        lines += [f"Streams at {report.cluster}", *format_table(report.format_stream_rows()), ""]
    elif report.cluster:
        lines += [f"No stream is playing at {report.cluster}.", ""]
    lines += map(sanitize_text, report.notes)
    for problem in report.problems:
        names, omitted_count = (
            ", ".join(problem.subjects[:_MAX_LISTED_SUBJECTS]),
            len(problem.subjects) - _MAX_LISTED_SUBJECTS,
        )
        names += f" and {omitted_count} more" if omitted_count > 0 else ""
        lines += [sanitize_text(f"PROBLEM {names}: {problem.cause}"), sanitize_text(f"  {problem.remedy}")]
    return lines if report.problems else [*lines, "No problems found."]
