import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from masthead_detector.training.split import SplitRule, split_frames
from masthead_shared.errors import MastheadError


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Three splits, with the same file names: four flights of three frames."""
    root = tmp_path_factory.mktemp("set") / "boats"
    for split in ("train", "valid", "test"):
        for kind in ("images", "labels"):
            (root / split / kind).mkdir(parents=True)
        for name in (f"flight{flight}_{frame}" for flight in range(4) for frame in range(3)):
            cv2.imwrite(str(root / split / f"images/{name}.png"), np.zeros((8, 8, 3), np.uint8))
            (root / split / f"labels/{name}.txt").write_text("0 .5 .5 .5 .5\n")
    (root / "val.txt").write_text(
        "".join(f"./{path.relative_to(root)}\n" for path in root.glob("valid/images/*"))
    )
    return root


def write_data_yaml(directory, text=""):
    (directory / "data.yaml").write_text(f"names: [boat]\n{text}")
    return directory / "data.yaml"


def list_split_names(frames):
    return sorted(frame.path.parts[-3] for frame in frames)


@pytest.mark.parametrize(
    "text",
    [
        "train: train/images\nval: valid/images",
        "train: ../train/images\nval: ../valid/images\ntest: ../test/images",
        "path: /elsewhere/boats\ntrain: [/elsewhere/boats/train]\nval: C:\\sets\\boats\\valid\\images",
        "train: train/images\nval: val.txt",
    ],
)
def test_data_yaml_split_is_used_and_test_split_is_ignored(root, text):
    split = split_frames(write_data_yaml(root, text).parent, None, SplitRule())
    assert (list_split_names(split.train), list_split_names(split.held_out)) == (
        ["train"] * 12,
        ["valid"] * 12,
    )
    assert split.kind == "held out as given"


def test_data_yaml_may_be_outside_dataset(root, tmp_path):
    data = write_data_yaml(tmp_path, f"path: {root}\ntrain: train/images\nval: valid/images")
    assert list_split_names(split_frames(data, None, SplitRule()).held_out) == ["valid"] * 12


@settings(derandomize=True, max_examples=15, deadline=None)
@given(seed=st.integers(0, 1000), validation_fraction=st.floats(0.01, 0.9))
def test_no_flight_is_in_both_sets(root, seed, validation_fraction):
    split = split_frames(
        write_data_yaml(root), None, SplitRule(None, r"(flight\d)_", validation_fraction, seed)
    )
    train, held_out = ({frame.path.name[:7] for frame in part} for part in (split.train, split.held_out))
    assert train and held_out and not train & held_out
    assert len(split.train) + len(split.held_out) == 36


def test_random_split_depends_on_seed_and_fraction(root):
    first, repeated, other = (
        split_frames(write_data_yaml(root), None, SplitRule(validation_fraction=0.25, seed=n))
        for n in (1, 1, 2)
    )
    assert first == repeated != other
    assert (len(first.held_out), first.kind) == (9, "held out at random")


@pytest.mark.parametrize(
    ("text", "pattern", "message"),
    [
        ("train: train/images\nval: gone/images", None, "gone/images is not under"),
        ("train: valid/images\nval: val.txt", None, "no labeled object to train on"),
        ("", "flight[", "regular expression"),
        ("", "sortie", "does not match"),
        ("", "png$", "only one flight"),
    ],
)
def test_invalid_split_is_rejected(root, text, pattern, message):
    with pytest.raises(MastheadError, match=message):
        split_frames(write_data_yaml(root, text), None, SplitRule(flight_pattern=pattern))
