"""`masthead scan`: search images."""

from pathlib import Path
from typing import Annotated

import typer

from masthead.cli import options
from masthead.cli.exits import stop_on_signals
from masthead.terminal import describe_exception
from masthead_shared.errors import MastheadError
from masthead_shared.runners.threads import use_one_thread_per_library


def scan_images(
    images: Annotated[
        list[Path], typer.Argument(metavar="IMAGE_OR_DIR", help="Image files, or directories of images.")
    ],
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="Directory for the results.")
    ],
    pitch: options.PitchOption = None,
    lens: options.LensOption = None,
    takeoff_height: options.TakeoffHeightOption = None,
    utc_offset: options.UtcOffsetOption = None,
    current: options.CurrentOption = None,
    drift_minutes: options.DriftMinutesOption = None,
    model: options.ModelOption = None,
    person: options.PersonOption = None,
    scenery: options.SceneryOption = None,
    vae: options.VaeOption = None,
    profile: options.ProfileOption = options.Profile.default,
    config: options.ConfigOption = None,
    device: options.DeviceOption = None,
    overwrite: options.OverwriteOption = False,
) -> None:
    """Detect objects and rank anomalies in single images."""
    use_one_thread_per_library()
    from masthead.class_roles import check_class_roles
    from masthead.cli.display import TerminalReporter
    from masthead.pipeline import Pipeline
    from masthead.workflows.scan import ScanWorkflow

    settings = options.resolve_settings(
        profile,
        config,
        runtime={"device": device and device.value},
        ingest=options.build_camera_overrides(pitch, lens, takeoff_height, utc_offset),
        outputs=options.build_drift_overrides(current, drift_minutes),
        encoder={"model": vae},
        detector={"model": model, "scenery_labels": scenery},
        fuser={"person_labels": person},
    )
    check_class_roles(settings)
    with stop_on_signals() as stop:
        try:
            workflow = ScanWorkflow(Pipeline(settings), output_directory, stop, TerminalReporter(), overwrite)
            outcome = workflow.scan_locations(images)
        except MastheadError:
            raise
        except Exception as error:
            raise MastheadError(describe_exception(error)) from error
    raise typer.Exit(stop.get_exit_code([outcome]))
