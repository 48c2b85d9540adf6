"""`masthead telemetry`: print the telemetry parsed from a file, and list the missing fields."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from masthead.cli import options
from masthead.cli.exits import print_warning
from masthead.terminal import sanitize_text


def print_telemetry(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="Subtitles, a flight log, KLV or CSV; or a video, an image or a directory."
        ),
    ],
    telemetry: options.TelemetryOption = None,
    pitch: options.PitchOption = None,
    lens: options.LensOption = None,
    takeoff_height: options.TakeoffHeightOption = None,
    utc_offset: options.UtcOffsetOption = None,
    config: options.ConfigOption = None,
) -> None:
    """Print a file's telemetry as CSV. Missing fields are listed on stderr."""
    from masthead_ingest.telemetry.diagnostics import list_pose_warnings, list_timestamp_warnings
    from masthead_ingest.telemetry.export import format_csv_rows, load_source_telemetry

    overrides = options.build_camera_overrides(pitch, lens, takeoff_height, utc_offset)
    settings = options.resolve_settings(options.Profile.default, config, ingest=overrides).ingest
    origin, log, size = load_source_telemetry(file, settings, telemetry)
    sys.stdout.writelines(format_csv_rows(log, size, settings))
    sys.stdout.flush()

    reading_count, fix_count = (
        len(log.readings),
        sum(reading.latitude is not None for reading in log.readings),
    )
    span = f"{log.readings[0].time_s:.1f} s to {log.readings[-1].time_s:.1f} s"
    print(
        sanitize_text(
            f"{origin}: {log.format_name}, {span}. Readings: {reading_count}, with a GPS fix: {fix_count}."
        ),
        file=sys.stderr,
    )
    for warning in list_pose_warnings(log, settings) + list_timestamp_warnings(log, settings):
        print_warning(f"{origin}: {warning}")
