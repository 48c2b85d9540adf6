"""A labeled sequence: a MOTChallenge sequence, a simulated flight, or a bare `gt.txt`."""

from dataclasses import dataclass
from pathlib import Path

from masthead_evaluation.motchallenge import GroundTruth, read_ground_truth
from masthead_shared.datasets.seqinfo import read_seqinfo
from masthead_shared.errors import MastheadError

SEQUENCE_VIDEO_FILENAME = "flight.mp4"
"""The video of a sequence that has no image directory, as `masthead simulate` writes it."""


@dataclass(frozen=True)
class LabeledSequence:
    truth_file: Path
    truth: GroundTruth
    source_path: Path | None
    """The video or the sequence directory to run the pipeline on, if there is one."""
    frame_rate: float
    """0 if unspecified, like `frame_count` and both values of `size`."""
    frame_count: int
    size: tuple[int, int]


def read_sequence(path: Path) -> LabeledSequence:
    truth_file = path
    if path.is_dir():
        candidates = [file for file in (path / "gt" / "gt.txt", path / "gt.txt") if file.is_file()]
        if not candidates:
            raise MastheadError(
                f"{path}: contains no gt/gt.txt. Specify a MOTChallenge sequence or its ground truth. "
                "For labeled images, use `masthead evaluate scan`."
            )
        truth_file = candidates[0]
    truth_directory = truth_file.absolute().parent
    directory = truth_directory.parent if truth_directory.name == "gt" else truth_directory
    names_file = truth_directory / "labels.txt"
    names = names_file.read_text("utf-8-sig", "replace").splitlines() if names_file.is_file() else []
    names = [name.strip() for name in names if name.strip()]
    truth = read_ground_truth(truth_file.read_bytes(), names, str(truth_file))

    info = read_seqinfo(directory)
    video = directory / SEQUENCE_VIDEO_FILENAME
    source_path = directory if info.image_directory.is_dir() else video if video.is_file() else None
    return LabeledSequence(truth_file, truth, source_path, info.frame_rate, info.frame_count, info.size)
