"""`masthead run`: track objects in each source and write its results."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from masthead.cli import options
from masthead.cli.exits import print_warning, stop_on_signals
from masthead_shared.errors import MastheadError
from masthead_shared.runners.threads import use_one_thread_per_library
from masthead_shared.security.urls import is_url


def run_sources(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE", help="Videos, memory cards, directories of frames or stream URLs."),
    ],
    output_directory: Annotated[
        Path,
        typer.Option(
            "--out", metavar="DIR", help="Gets a subdirectory for each source, and their merged report."
        ),
    ],
    no_video: Annotated[bool, typer.Option("--no-video", help="Skip the annotated video: faster.")] = False,
    no_assist: Annotated[
        bool, typer.Option("--no-assist", help="Do not track targets by motion and stillness.")
    ] = False,
    detections: options.DetectionsOption = None,
    fps: options.FpsOption = None,
    telemetry: options.TelemetryOption = None,
    pitch: options.PitchOption = None,
    lens: options.LensOption = None,
    takeoff_height: options.TakeoffHeightOption = None,
    utc_offset: options.UtcOffsetOption = None,
    current: options.CurrentOption = None,
    drift_minutes: options.DriftMinutesOption = None,
    model: options.ModelOption = None,
    person: options.PersonOption = None,
    watch: options.WatchOption = None,
    scenery: options.SceneryOption = None,
    vae: options.VaeOption = None,
    profile: options.ProfileOption = options.Profile.default,
    config: options.ConfigOption = None,
    device: options.DeviceOption = None,
    overwrite: options.OverwriteOption = False,
    cluster: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Upload recordings and process them on this cluster."),
    ] = None,
    console: Annotated[
        bool, typer.Option("--console", help="Serve the operator console. Recordings play in real time.")
    ] = False,
) -> None:
    """Track objects in videos, memory cards, frame directories or live streams."""
    use_one_thread_per_library()
    from masthead.class_roles import check_class_roles
    from masthead.cli.display import TerminalReporter
    from masthead.workflows.run import RunWorkflow

    if (detections or telemetry) and len(sources) > 1:
        flag = "--detections" if detections else "--telemetry"
        raise MastheadError(
            f"{flag} describes one source, but {len(sources)} were given. Run each source with its own file."
        )
    if console and cluster is not None:
        raise MastheadError("--console is for a run on this machine. Open the cluster's own console instead.")
    settings = options.resolve_settings(
        profile,
        config,
        runtime={"device": device and device.value},
        ingest={"fps": fps, **options.build_camera_overrides(pitch, lens, takeoff_height, utc_offset)},
        assist={"enabled": False if no_assist else None},
        outputs=options.build_drift_overrides(current, drift_minutes),
        encoder={"model": vae},
        detector={"model": model, "scenery_labels": scenery},
        fuser={"person_labels": person, "watched_labels": watch},
    )
    if cluster is None and detections is None:
        for warning in check_class_roles(settings):
            print_warning(warning)
    with stop_on_signals() as stop, ExitStack() as stack:
        workflow = RunWorkflow(
            settings,
            sources,
            output_directory,
            stop,
            TerminalReporter(),
            write_video=not no_video,
            overwrite=overwrite,
            detections_file=detections,
            telemetry_file=telemetry,
        )
        if cluster is not None:
            from masthead.workflows.cluster import ClusterTracker, list_ignored_settings

            stage_flags: dict[str, object] = {
                "--no-assist": no_assist,
                "--profile": profile != options.Profile.default,
                "--device": device,
                "--model": model,
                "--vae": vae,
                "--person": person,
                "--watch": watch,
                "--scenery": scenery,
            }
            _check_cluster_arguments(sources, stage_flags)
            if ignored := ", ".join(list_ignored_settings(settings)):
                print_warning(f"{ignored}: not sent to the cluster, whose services have their own settings.")
            client = stack.enter_context(options.create_client(cluster, config))
            workflow.cluster = ClusterTracker(client, settings, stop, workflow.reporter)
        if console:
            from masthead.cli.console_run import run_with_console

            raise typer.Exit(run_with_console(workflow, stop))
        outcomes = workflow.execute()
    raise typer.Exit(stop.get_exit_code(outcomes))


def _check_cluster_arguments(sources: Sequence[str], stage_flags: Mapping[str, object]) -> None:
    """`stage_flags` maps each flag that configures a stage to a value that is true if it was given."""
    if flag := next((name for name, value in stage_flags.items() if value), None):
        raise MastheadError(
            f"{flag} cannot be used with --cluster, whose services have their own settings. "
            "Set it on the services, or run without --cluster."
        )
    if any(map(is_url, sources)):
        raise MastheadError(
            "--cluster sends recordings. For a URL use `masthead streams add` and `masthead watch`."
        )
