"""Warnings that state what a telemetry log lacks, the consequence, and the option that supplies it."""

from masthead_ingest.settings import IngestSettings
from masthead_ingest.telemetry.reading import TelemetryLog


def list_pose_warnings(
    log: TelemetryLog, settings: IngestSettings, *, estimates_heading: bool = False
) -> list[str]:
    """Return the log's own warnings, then those about data that affects the positions."""
    fields = log.list_present_fields()
    if "latitude" not in fields:
        return [*log.warnings, "has no GPS fix, so there are no coordinates."]
    warnings = list(log.warnings)
    has_lens = bool(fields & {"horizontal_fov_deg", "focal_length_mm"})
    is_missing = {
        "height": not fields & {"height_m", "above_takeoff_m", "altitude_m"},
        "camera heading": "heading_deg" not in fields and not estimates_heading,
        "camera pitch (set --pitch)": "pitch_deg" not in fields and settings.pitch_deg is None,
        "lens (set --lens)": not has_lens and settings.lens_mm is None,
    }
    if missing_names := [name for name in is_missing if is_missing[name]]:
        warnings.append(
            f"has no {', no '.join(missing_names)}, so each position is the aircraft's own, "
            "with an error radius that contains the object."
        )
    if estimates_heading:
        warnings.append(
            "has no reliable camera heading, so it is estimated from the GPS track and the image's motion. "
            "In a hover or over featureless water there is no estimate, and error radii are wider."
        )
    if "height_m" not in fields and "above_takeoff_m" in fields and settings.takeoff_height_m is None:
        warnings.append(
            "has heights relative to take-off, assumed to be at water level. Set --takeoff-height."
        )
    elif (
        "altitude_m" in fields
        and not fields & {"height_m", "above_takeoff_m"}
        and settings.water_level_m is None
    ):
        warnings.append("has heights relative to sea level. Over a lake, set ingest.water_level_m.")
    if "above_takeoff_m" not in fields and settings.takeoff_height_m is not None:
        warnings.append("has no heights relative to take-off, so --takeoff-height is ignored.")
    if "pitch_deg" in fields and settings.pitch_deg is not None:
        warnings.append("contains the camera pitch, which --pitch overrides.")
    if has_lens and settings.lens_mm is not None:
        warnings.append("contains the lens, which --lens overrides.")
    elif any(reading.lens_error_fraction and reading.zoom for reading in log.readings):
        warnings.append(
            "its focal length may include the digital zoom, so error radii cover both cases. "
            "Set --lens to the focal length without it."
        )
    return warnings


def list_timestamp_warnings(log: TelemetryLog, settings: IngestSettings) -> list[str]:
    fields = log.list_present_fields()
    if "utc_s" in fields or ("local_s" in fields and settings.utc_offset_h is not None):
        return []
    if "local_s" in fields:
        return ["has local timestamps only, so no UTC time is published. Set --utc-offset."]
    return ["has no timestamps, so no UTC time is published."]
