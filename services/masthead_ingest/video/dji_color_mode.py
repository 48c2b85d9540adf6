"""Reads the color mode from DJI's subtitles. D-Log video has the same tags as standard video."""

import re
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from masthead_ingest.settings import ColorMode
from masthead_ingest.telemetry.discovery import find_sidecars
from masthead_ingest.video.file_demuxer import FileDemuxer

_FIELD = re.compile(rb"color_md *: *([\w-]{1,20})")
_HEAD_BYTES, _HEAD_PACKET_COUNT = 4096, 4
_MODES: dict[str, ColorMode] = {"default": "auto", "normal": "auto", "hlg": "hlg", "dlog": "d-log"}


def read_color_mode(
    video: Path, telemetry: Path | None, *, has_embedded_telemetry: bool
) -> tuple[ColorMode, tuple[str, ...]]:
    """Return the mode, and a warning if it has no published curve. A recording has only one mode."""
    heads = []
    with suppress(OSError):  # Loading the telemetry reports it.
        for path in [*filter(None, [telemetry]), *find_sidecars(video)]:
            if path.suffix.lower() == ".srt" and path.is_file():
                with path.open("rb") as file:
                    heads.append(file.read(_HEAD_BYTES))
    if has_embedded_telemetry and not heads:
        with closing(FileDemuxer(video)) as demuxer:
            heads = [data for _, _, data in islice(demuxer.read_telemetry_packets(), _HEAD_PACKET_COUNT)]
    name = field[1].decode() if (field := _FIELD.search(b"\n".join(heads))) else "default"
    if mode := _MODES.get(re.sub("[-_]", "", name.lower())):
        return mode, ()
    return "auto", (
        f"{video}: color_md={name} has no published curve and is not converted, so fewer objects may be "
        "found. Record in the normal color mode, or set ingest.color_mode.",
    )
