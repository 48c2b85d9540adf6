"""Encodes telemetry in the formats that aircraft write."""

from datetime import UTC, datetime

from PIL import ExifTags, Image

from masthead_ingest.telemetry.formats.klv import UNIVERSAL_KEY

DIALECTS = {
    "brackets": '<font size="28">FrameCnt: 1\n2026-05-17 08:28:30.219\n[focal_len: 24.00] '
    "[latitude: {north:.6f}] [longitude: {east:.6f}] [rel_alt: {up:.1f} abs_alt: 300.1] "
    "[gb_yaw: 10.0 gb_pitch: -80.0 gb_roll: 0.0] </font>",
    "phantom": "HOME(1.0,2.0) 2017.08.05 14:11:51\n"
    "GPS({east:.6f},{north:.6f},16) BAROMETER:{up:.1f}\nISO:100",
    "matrice": "2022.06.21 16:06:17\nGPS({north:.6f},{east:.6f},0.0M) BAROMETER:{up:.1f}M",
    "mini": "F/2.8, SS 30, GPS ({east:.6f}, {north:.6f}, 17), D 2.21m, H {up:.1f}m, H.S n/a",
}


def format_cue(dialect="brackets", north=54.3, east=7.2, up=50):
    return DIALECTS[dialect].format(north=north, east=east, up=up)


def format_subtitles(texts):
    cues = (f"{n + 1}\n00:00:{n:02},000 --> 00:00:{n + 1:02},000\n{text}\n\n" for n, text in enumerate(texts))
    return "".join(cues)


def encode_signed(value, maximum, size=4):
    return round(value / maximum * (2 ** (8 * size - 1) - 1)).to_bytes(size, signed=True)


def encode_unsigned(value, span, size=2):
    return round(value / span * (2 ** (8 * size) - 1)).to_bytes(size)


def encode_packet(
    utc_s=1.7e9, north=54.3, east=7.2, heading=0, roll=0, azimuth=0, elevation=-45, tags=None, overrides=None
):
    items = {
        2: round(utc_s * 1e6).to_bytes(8),
        5: encode_unsigned(heading, 360),
        7: encode_signed(roll, 50, 2),
        13: encode_signed(north, 90),
        14: encode_signed(east, 180),
        15: encode_unsigned(100 + 900, 19_900),
        16: encode_unsigned(60, 180),
        18: encode_unsigned(azimuth, 360, 4),
        19: encode_signed(elevation, 180),
    } | (overrides or {})
    body = b"".join(
        bytes([tag, len(raw)]) + raw
        for tag, raw in items.items()
        if raw is not None and (not tags or tag in tags)
    )
    data = UNIVERSAL_KEY + bytes([len(body) + 4]) + body + b"\x01\x02"
    checksum = sum(byte << 8 * ((index + 1) % 2) for index, byte in enumerate(data))
    return data + (checksum % 65_536).to_bytes(2)


def encode_extended_height(height_m):
    """Tag 104, in three bytes."""
    return round((height_m + 900) * 128).to_bytes(3)


def format_airdata(rows, start_utc_s=1.7e9):
    """Each row is time_s, latitude, longitude, height_m, compass, gimbal heading, pitch and isVideo."""
    lines = [
        "time(millisecond),datetime(utc),latitude,longitude,height_above_takeoff(feet),"
        " compass_heading(degrees),gimbal_heading(degrees),gimbal_pitch(degrees),isVideo,altitude(feet)"
    ]
    for time_s, north, east, height_m, compass, heading, pitch, is_video in rows:
        clock = datetime.fromtimestamp(start_utc_s + time_s, UTC).strftime("%Y-%m-%d %H:%M:%S")
        lines.append(
            f"{round(1000 * time_s)},{clock},{north:.8f},{east:.8f},{height_m / 0.3048:.3f},"
            f" {compass % 360:.1f},{heading % 360:.1f},{-pitch:.1f},{is_video:d},999"
        )
    return "\n".join(lines) + "\n"


def write_photo(path, north=54.3, east=7.2, zoom=1.0, **xmp_values):
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: (north, 0.0, 0.0), 3: "E", 4: (east, 0.0, 0.0)}
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.FocalLengthIn35mmFilm: 24, ExifTags.Base.DigitalZoomRatio: zoom}
    xmp = " ".join(f'drone-dji:{name}="{value:+.2f}"' for name, value in xmp_values.items())
    Image.new("RGB", (64, 48)).save(path, exif=exif, xmp=xmp.encode())
    return path
