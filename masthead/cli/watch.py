"""`masthead watch`: print a cluster's tracks, alerts and status."""

from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from masthead.cli.exits import print_warning
from masthead.cli.options import (
    DEFAULT_CLUSTER_ADDRESS,
    ClusterOption,
    ConfigOption,
    JsonOption,
    create_client,
)
from masthead.terminal import sanitize_text


def watch_streams(
    stream: Annotated[
        str, typer.Argument(metavar="[STREAM]", help="[default: all]", show_default=False)
    ] = "",
    since_s: Annotated[
        float, typer.Option("--since", metavar="SECONDS", min=0, max=1e9, help="Start this long ago.")
    ] = 0,
    until_end: Annotated[bool, typer.Option("--until-end", help="Exit when a run has ended.")] = False,
    as_json: JsonOption = False,
    cluster: ClusterOption = DEFAULT_CLUSTER_ADDRESS,
    config: ConfigOption = None,
) -> None:
    """Print a cluster's alerts, new and lost tracks, and changes of status, until Ctrl-C."""
    from masthead.cli.event_printers import ClusterEventPrinter, format_json_line
    from masthead_shared.v1.streams_pb2 import STREAM_STATE_ENDED, StreamStatus

    since = datetime.now(UTC) - timedelta(seconds=since_s) if since_s else None
    subject = stream or "every stream"

    def warn_of_outage(error: Exception) -> None:
        print_warning(f"{error} Trying again.")

    with (
        suppress(KeyboardInterrupt),
        create_client(cluster, config) as client,
        closing(client.watch(stream, since=since, on_disconnect=warn_of_outage)) as messages,
        closing(ClusterEventPrinter(lambda line: typer.echo(sanitize_text(line)), subject)) as printer,
    ):
        if as_json:
            printer.close()
        typer.echo(sanitize_text(f"Watching {subject} at {cluster}."), err=True)
        for message in messages:
            if as_json:
                typer.echo(format_json_line(message))
            else:
                printer.print_message(message)
            if until_end and isinstance(message, StreamStatus) and message.state == STREAM_STATE_ENDED:
                return
