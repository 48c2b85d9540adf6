"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from masthead.client import Client
    from masthead.settings import Settings


class Profile(StrEnum):
    default = "default"
    paper = "paper"


class Device(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


ProfileOption = Annotated[Profile, typer.Option(help="`paper` follows the published methods, and is slow.")]
ConfigOption = Annotated[Path | None, typer.Option(metavar="FILE", help="A TOML file of settings.")]
DeviceOption = Annotated[Device | None, typer.Option(help="Where the networks run.  [default: auto]")]
OverwriteOption = Annotated[bool, typer.Option("--overwrite", help="Replace existing results.")]
ClusterOption = Annotated[str, typer.Option(metavar="HOST:PORT", help="The cluster's gRPC address.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print whole messages, one JSON object per line.")]
ModelOption = Annotated[Path | None, typer.Option(metavar="DIR", help="Your own detector's model directory.")]
VaeOption = Annotated[Path | None, typer.Option(metavar="DIR", help="Your own VAE's model directory.")]
PersonOption = Annotated[
    list[str] | None, typer.Option(metavar="CLASS", help="A class that is a person.  [default: swimmer]")
]
WatchOption = Annotated[list[str] | None, typer.Option(metavar="CLASS", help="A class that raises an alert.")]
SceneryOption = Annotated[
    list[str] | None, typer.Option(metavar="CLASS", help="A class that is sky, land or coast: never tracked.")
]

DEFAULT_CLUSTER_ADDRESS = "127.0.0.1:50051"

DetectionsOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Track a MOTChallenge file's boxes instead of searching.")
]
TelemetryOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Telemetry, unless it is embedded in or next to the source."),
]
FpsOption = Annotated[
    float | None, typer.Option(metavar="N", help="The frame rate of a directory of frames.")
]
PitchOption = Annotated[
    float | None,
    typer.Option(metavar="DEG", help="Camera pitch; 90 is straight down. Overrides the telemetry."),
]
LensOption = Annotated[
    float | None, typer.Option(metavar="MM", help="35 mm equivalent focal length. Overrides the telemetry.")
]
TakeoffHeightOption = Annotated[
    float | None, typer.Option(metavar="M", help="Height of the take-off point above the water.")
]
UtcOffsetOption = Annotated[
    float | None, typer.Option(metavar="HOURS", help="How far the aircraft's clock is ahead of UTC.")
]
CurrentOption = Annotated[
    str | None,
    typer.Option(
        metavar="KNOTS,DEG", help="The current's speed, and the true direction toward which it flows."
    ),
]
DriftMinutesOption = Annotated[
    float | None,
    typer.Option(metavar="N", help="Estimate drift until N minutes after the search ended.  [default: 30]"),
]


def build_drift_overrides(current: str | None, drift_minutes: float | None) -> dict[str, object]:
    """Map the drift flags to fields of the `outputs` settings section."""
    try:
        speed_kn, set_deg = (None, None) if current is None else map(float, current.split(","))
    except ValueError:
        message = f"{current!r} is not a speed in knots and a direction in degrees, such as 1.5,270."
        raise typer.BadParameter(message, param_hint="--current") from None
    return {"current_kn": speed_kn, "current_set_deg": set_deg, "drift_minutes": drift_minutes}


def build_camera_overrides(
    pitch: float | None, lens: float | None, takeoff_height: float | None, utc_offset: float | None = None
) -> dict[str, object]:
    """Map the camera flags to fields of the `ingest` settings section."""
    return {
        "pitch_deg": pitch,
        "lens_mm": lens,
        "takeoff_height_m": takeoff_height,
        "utc_offset_h": utc_offset,
    }


def resolve_settings(profile: Profile, config: Path | None, **flags: dict[str, object]) -> Settings:
    """Load the settings with `flags`, by section and field, applied last. None means that a flag is unset."""
    from masthead.settings import load_settings

    overrides = {
        section: {name: value for name, value in fields.items() if value is not None}
        for section, fields in flags.items()
    }
    return load_settings(profile.value, config, overrides)


def create_client(cluster: str, config: Path | None) -> Client:
    from masthead.client import Client

    return Client(cluster, resolve_settings(Profile.default, config).client)
