"""`masthead selftest`: verify that a cluster produces tracks from video. `helm test` runs it."""

from typing import Annotated

import typer

from masthead.cli.exits import stop_on_signals
from masthead.cli.options import DEFAULT_CLUSTER_ADDRESS, ClusterOption, ConfigOption, create_client


def selftest(
    timeout_s: Annotated[
        float,
        typer.Option("--timeout", metavar="SECONDS", min=1, max=86_400, help="Time limit for the results."),
    ] = 120,
    cluster: ClusterOption = DEFAULT_CLUSTER_ADDRESS,
    config: ConfigOption = None,
) -> None:
    """Play a short simulated flight through a cluster, and fail unless its boat is tracked."""
    from masthead_loadtest.selftest import run_selftest

    with create_client(cluster, config) as client, stop_on_signals() as stop:
        typer.echo(run_selftest(client, timeout_s, stop))
