"""An image's telemetry: from EXIF and DJI's XMP, or from its entry in SeaDronesSee's annotations."""

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image

from masthead_ingest.sources.images import open_image
from masthead_ingest.telemetry.formats.dji_subtitles import ALTITUDE_ERROR_M, add_zoom_ambiguity
from masthead_ingest.telemetry.reading import Reading, parse_iso_timestamp_s
from masthead_shared.errors import MastheadError

_XMP = re.compile(rb"drone-dji:(\w+)(?:=[\"']|>)([-+.\d]+)")


class ImageMetadataReader:
    """Caches each directory's annotations."""

    def __init__(self) -> None:
        self._annotations: dict[Path, dict[str, Reading]] = {}

    def read(self, path: Path, time_s: float = 0) -> Reading | None:
        """Return None without telemetry. Unreadable annotations raise MastheadError, once per directory."""
        reading = _read_exif(path)
        if reading is None or reading.latitude is None:
            if path.parent not in self._annotations:
                self._annotations[path.parent] = {}
                self._annotations[path.parent] = _read_annotations(path.parent.resolve())
            reading = self._annotations[path.parent].get(path.name)
        return reading._replace(time_s=time_s) if reading else None


def _read_exif(path: Path) -> Reading | None:
    try:
        with open_image(path, path) as image:
            exif = Image.Image.getexif(image)  # PNG's override decodes the image to reach trailing chunks
            gps, exif_ifd = exif.get_ifd(ExifTags.IFD.GPSInfo), exif.get_ifd(ExifTags.IFD.Exif)
            xmp = {
                name.decode(): _parse_number(value)
                for name, value in _XMP.findall(image.info.get("xmp", b""))
            }
    except MastheadError:
        return None  # the code that decodes the pixels reports the error
    tags, base = ExifTags.GPS, ExifTags.Base
    above_takeoff_m, pitch_deg = xmp.get("RelativeAltitude"), xmp.get("GimbalPitchDegree")
    altitude_m = _parse_number(gps.get(tags.GPSAltitude)) if above_takeoff_m is None else None
    if altitude_m and gps.get(tags.GPSAltitudeRef) in (1, b"\x01"):
        altitude_m = -altitude_m
    # For an image with an EXIF rotation, the reference frame of the gimbal's angles is unspecified.
    is_upright = exif.get(base.Orientation, 1) in (0, 1)
    capture_time = str(exif_ifd.get(base.DateTimeOriginal, "")).replace(":", "-", 2)
    offset = str(exif_ifd.get(base.OffsetTimeOriginal, "")).strip(" :\0")
    reading = Reading(
        0,
        latitude=_parse_degrees(gps.get(tags.GPSLatitude), gps.get(tags.GPSLatitudeRef), "NS"),
        longitude=_parse_degrees(gps.get(tags.GPSLongitude), gps.get(tags.GPSLongitudeRef), "EW"),
        above_takeoff_m=above_takeoff_m,
        altitude_m=altitude_m,
        heading_deg=xmp.get("GimbalYawDegree") if is_upright else None,
        pitch_deg=0 - pitch_deg if is_upright and pitch_deg is not None else None,
        roll_deg=xmp.get("GimbalRollDegree"),
        focal_length_mm=_parse_number(exif_ifd.get(base.FocalLengthIn35mmFilm)),
        zoom=_parse_number(exif_ifd.get(base.DigitalZoomRatio)),
        utc_s=parse_iso_timestamp_s(capture_time + offset) if offset else None,
        local_s=parse_iso_timestamp_s(capture_time),
        height_error_m=None if altitude_m is None else ALTITUDE_ERROR_M,
        aircraft_heading_deg=xmp.get("FlightYawDegree") if is_upright else None,
    )
    return add_zoom_ambiguity(reading.drop_invalid_values())


def _parse_degrees(parts: object, hemisphere: object, letters: str) -> float | None:
    if not isinstance(parts, tuple) or len(parts) != 3 or hemisphere not in tuple(letters):
        return None
    degrees = sum(float(part) / scale for part, scale in zip(parts, (1, 60, 3600), strict=True))
    return degrees if hemisphere == letters[0] else -degrees


def _read_annotations(directory: Path) -> dict[str, Reading]:
    """Read the annotations in `directory`, or at their path in the dataset's layout."""
    candidates = (
        directory / "annotations.json",
        directory.parent.parent / f"annotations/instances_{directory.name}.json",
    )
    path = next(filter(Path.is_file, candidates), None)
    if path is None:
        return {}
    try:
        images = json.loads(path.read_bytes())["images"]
        return {image["file_name"]: _parse_annotation(image) for image in images if image.get("meta")}
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise MastheadError(f"{path}: is not a valid COCO file. Replace or remove it.") from error


def _parse_annotation(image: Mapping[str, Any]) -> Reading:
    meta = image["meta"]

    def get_number(*names: str) -> float | None:
        return next((value for name in names if (value := _parse_number(meta.get(name))) is not None), None)

    def get_coordinate(name: str, negative_hemisphere: str) -> float | None:
        # One of the dataset's flights has its coordinates in the hemisphere fields.
        value = get_number(name, f"gps_{name}", f"gps_{name}_ref")
        return -abs(value) if value and meta.get(f"gps_{name}_ref") == negative_hemisphere else value

    return Reading(
        0,
        latitude=get_coordinate("latitude", "S"),
        longitude=get_coordinate("longitude", "W"),
        above_takeoff_m=get_number("height_above_takeoff(meter)", "altitude"),
        heading_deg=get_number("gimbal_heading(degrees)", "gimbal_heading"),
        pitch_deg=get_number("gimbal_pitch(degrees)", "gimbal_pitch"),
        utc_s=parse_iso_timestamp_s(meta.get("datetime(utc)")),
        local_s=parse_iso_timestamp_s(meta.get("date_time", image.get("date_time"))),
    ).drop_invalid_values()


def _parse_number(value: Any) -> float | None:
    try:
        return float(value) if math.isfinite(float(value)) else None
    except TypeError, ValueError:
        return None
