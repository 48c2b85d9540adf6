"""Builds a status report from Kubernetes and from ingest."""

from masthead.client import Client, ClientSettings
from masthead.status.replicas import HelmRelease
from masthead.status.report import StatusReport
from masthead.status.streams import inspect_streams
from masthead.status.workloads import inspect_release
from masthead_shared.errors import MastheadError

_INGEST_TIMEOUT_S = 15


def collect_status(
    address: str, settings: ClientSettings, release: str | None, namespace: str | None, context: str | None
) -> StatusReport:
    """Raise MastheadError if neither API responds, or if an explicitly named release cannot be read."""
    report = StatusReport()
    try:
        inspect_release(HelmRelease(release, namespace, context), report)
    except MastheadError as error:
        if release or namespace or context:
            raise
        report.notes.append(f"Replicas are not shown. {error}")  # The services may run without Kubernetes.
    settings = settings.model_copy(update={"timeout_s": min(settings.timeout_s, _INGEST_TIMEOUT_S)})
    try:
        with Client(address, settings) as client:
            inspect_streams(client.streams(), report)
        report.cluster = address
    except MastheadError as error:
        if not report.release:
            raise MastheadError(f"{error} {report.notes[0]}") from error
        namespace, _, release = report.release.partition("/")
        resolution = (
            "Name ingest's address with --cluster, or forward its port, and set MASTHEAD_CLIENT__TOKEN. "
            f"`helm -n {namespace} get notes {release}` has the commands."
        )
        report.add_problem("streams", f"their health is unknown: {error}", resolution)
    return report
