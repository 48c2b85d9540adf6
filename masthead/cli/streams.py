"""`masthead streams`: manage a cluster's streams."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from masthead.cli import options
from masthead.cli.exits import print_warning, stop_on_signals
from masthead.cli.tables import format_table
from masthead.terminal import sanitize_text
from masthead.workflows.stream_names import derive_stream_names
from masthead_shared.errors import MastheadError
from masthead_shared.security.urls import is_url

if TYPE_CHECKING:
    from masthead_shared.v1.ingest_service_pb2 import ListedStream

streams_app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Add, list and remove a cluster's streams."
)


@streams_app.command("add")
def add_stream(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A URL, or a video or directory to upload.")
    ],
    name: Annotated[str | None, typer.Option(metavar="TEXT", help="[default: from the source]")] = None,
    paced: Annotated[
        bool, typer.Option("--paced", help="Play a recording in real time, as if live.")
    ] = False,
    loop: Annotated[
        float, typer.Option(metavar="SECONDS", help="With --paced, loop the recording for this duration.")
    ] = 0,
    remote: Annotated[
        bool, typer.Option("--remote", help="SOURCE is a path on the cluster: do not upload it.")
    ] = False,
    detections: options.DetectionsOption = None,
    telemetry: options.TelemetryOption = None,
    pitch: options.PitchOption = None,
    lens: options.LensOption = None,
    takeoff_height: options.TakeoffHeightOption = None,
    utc_offset: options.UtcOffsetOption = None,
    fps: options.FpsOption = None,
    cluster: options.ClusterOption = options.DEFAULT_CLUSTER_ADDRESS,
    config: options.ConfigOption = None,
) -> None:
    """Start processing a source."""
    from masthead.cli.upload import upload_with_progress
    from masthead_ingest.cluster.stream_settings import to_camera_message
    from masthead_ingest.sources.factory import open_source
    from masthead_ingest.sources.recording import Recording

    name = name or derive_stream_names([source])[0]
    overrides = {"fps": fps, **options.build_camera_overrides(pitch, lens, takeoff_height, utc_offset)}
    ingest = options.resolve_settings(options.Profile.default, config, ingest=overrides).ingest
    with options.create_client(cluster, config) as client:
        send_request = partial(
            client.add_stream,
            name,
            paced=paced,
            loop_s=loop,
            fps=ingest.fps,
            camera=to_camera_message(ingest),
        )
        if remote or is_url(source):
            if detections or telemetry:
                raise MastheadError(
                    "--detections and --telemetry require an uploaded recording. Give a local path as SOURCE."
                )
            response = send_request(location=source)
        else:
            for warning in open_source(source, ingest, telemetry=telemetry).info.warnings:
                print_warning(warning)
            recording = Recording(Path(source), detections, telemetry)
            with stop_on_signals() as stop, upload_with_progress(client, recording, stop) as upload_id:
                response = send_request(upload_id=upload_id)
    typer.echo(sanitize_text(f"{name}: added as run {response.record.run_id}"))


@streams_app.command("list")
def list_streams(
    cluster: options.ClusterOption = options.DEFAULT_CLUSTER_ADDRESS,
    as_json: options.JsonOption = False,
    config: options.ConfigOption = None,
) -> None:
    """Show each stream and its state."""
    from masthead.cli.event_printers import format_json_line

    with options.create_client(cluster, config) as client:
        streams = client.streams()
    if as_json:
        for stream in streams:
            typer.echo(format_json_line(stream))
    elif not streams:
        typer.echo("No stream is playing.")
    else:
        rows = [["STREAM", "SOURCE", "FRAMES", "STATE"], *map(_format_row, streams)]
        typer.echo("\n".join(format_table(rows)))


@streams_app.command("remove")
def remove_stream(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    cluster: options.ClusterOption = options.DEFAULT_CLUSTER_ADDRESS,
    config: options.ConfigOption = None,
) -> None:
    """Stop a stream. Its run ends as partial."""
    with options.create_client(cluster, config) as client:
        client.remove_stream(name)
    typer.echo(sanitize_text(f"{name}: removed"))


def _format_row(stream: ListedStream) -> list[str]:
    from masthead.status.streams import describe_stream

    record, status = stream.record, stream.status
    source = (record.location or "upload") + (" (paced)" if record.paced else "")
    frames = f"{status.frames_analysed}" + (f"/{status.frames_expected}" if status.frames_expected else "")
    return [record.stream, source, frames, describe_stream(stream)]
