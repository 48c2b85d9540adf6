"""Reads the `seqinfo.ini` metadata of a MOTChallenge sequence."""

import configparser
from dataclasses import dataclass
from pathlib import Path

from masthead_shared.errors import MastheadError

SEQINFO_FILENAME = "seqinfo.ini"


@dataclass(frozen=True)
class SequenceInfo:
    image_directory: Path
    """May not exist."""
    frame_rate: float = 0
    """0 if unspecified, like `frame_count` and both values of `size`."""
    frame_count: int = 0
    size: tuple[int, int] = (0, 0)


def read_seqinfo(directory: Path) -> SequenceInfo:
    path = directory / SEQINFO_FILENAME
    if not path.is_file():
        return SequenceInfo(directory / "img1")
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read_string(path.read_text(encoding="utf-8-sig", errors="replace"))
        section = parser["Sequence"]
        frame_rate = section.getfloat("frameRate")
        frame_count, width, height = (section.getint(key, 0) for key in ("seqLength", "imWidth", "imHeight"))
    except (configparser.Error, KeyError, ValueError) as error:
        raise MastheadError(
            f"{path}: cannot be read. It needs a [Sequence] section, in which frameRate, seqLength, imWidth "
            "and imHeight are numbers."
        ) from error
    if frame_rate is not None and not 0.001 <= frame_rate <= 1000:
        raise MastheadError(f"{path}: frameRate is {frame_rate:g}. Set a rate from 0.001 to 1000.")
    return SequenceInfo(
        directory / section.get("imDir", "img1"), frame_rate or 0, frame_count, (width, height)
    )
