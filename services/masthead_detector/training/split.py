"""Splits labeled frames into a training set and a held-out set."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np
import yaml

from masthead_shared.datasets.labels import LabeledFrame, find_yolo_root, read_labels
from masthead_shared.errors import MastheadError
from masthead_shared.models.directory import DataSplit


@dataclass(frozen=True)
class DatasetSplit:
    train: list[LabeledFrame]
    held_out: list[LabeledFrame]
    kind: DataSplit


@dataclass(frozen=True)
class SplitRule:
    validation_source: Path | None = None
    """A separate dataset to hold out."""
    flight_pattern: str | None = None
    """A regular expression. Its first group, or else its match, in an image's path names the flight."""
    validation_fraction: float = 0.2
    seed: int = 0


def split_frames(source: Path, image_directory: Path | None, rule: SplitRule) -> DatasetSplit:
    """Uses the first that applies: `validation_source`, `flight_pattern`, data.yaml's split, a random one."""
    frames = read_labels(source, image_directory)
    if rule.validation_source:
        held_out = read_labels(rule.validation_source, image_directory)
        paths = {frame.path.resolve() for frame in held_out}
        train = [frame for frame in frames if frame.path.resolve() not in paths]
        split = DatasetSplit(train, held_out, "held out as given")
    elif rule.flight_pattern:
        split = _split_randomly(_group_by_flight(frames, rule.flight_pattern), rule, "held out by flight")
    else:
        split = _read_yolo_split(source, frames) or _split_randomly(
            [[frame] for frame in frames], rule, "held out at random"
        )
    for name, part in (("train on", split.train), ("hold out", split.held_out)):
        if not any(frame.objects for frame in part):
            raise MastheadError(
                f"{source}: this split leaves no labeled object to {name}. Add labels or change the split."
            )
    for frame in split.held_out:  # fail on an unreadable image before training rather than after it
        frame.load_image()
    return split


def _group_by_flight(frames: list[LabeledFrame], pattern: str) -> list[list[LabeledFrame]]:
    try:
        regex = re.compile(pattern)
    except re.error as error:
        raise MastheadError(f"--flight: {error}. Pass a valid regular expression.") from error
    flights = defaultdict(list)
    for frame in frames:
        match = regex.search(frame.path.as_posix())
        if not match:
            raise MastheadError(
                f"--flight: {pattern!r} does not match {frame.path}. It must match every path."
            )
        flights[match.group(1 if regex.groups else 0)].append(frame)
    if len(flights) < 2:
        raise MastheadError(
            f"--flight: {pattern!r} matches only one flight, so none can be held out. Change or omit it."
        )
    return list(flights.values())


def _split_randomly(groups: list[list[LabeledFrame]], rule: SplitRule, kind: DataSplit) -> DatasetSplit:
    """Holds out each group that moves the held-out count toward its target, or else the smallest group."""
    target_count = rule.validation_fraction * sum(map(len, groups))
    train: list[LabeledFrame] = []
    held_out: list[LabeledFrame] = []
    order = np.random.default_rng(rule.seed).permutation(len(groups)).tolist()
    held_out_indices: set[int] = set()
    held_out_count = 0
    for index in order:
        if (
            held_out_count + len(groups[index]) / 2 <= target_count
            and len(held_out_indices) < len(groups) - 1
        ):
            held_out_indices.add(index)
            held_out_count += len(groups[index])
    held_out_indices = held_out_indices or {min(order, key=lambda index: len(groups[index]))}
    for index, group in enumerate(groups):
        (held_out if index in held_out_indices else train).extend(group)
    return DatasetSplit(train, held_out, kind)


def _read_yolo_split(source: Path, frames: list[LabeledFrame]) -> DatasetSplit | None:
    """Returns None unless `source` is a YOLO dataset whose `val` differs from `train`. `test` is unused."""
    config_path = source / "data.yaml" if source.is_dir() else source
    if config_path.suffix.lower() not in (".yaml", ".yml") or not config_path.is_file():
        return None
    document = yaml.safe_load(config_path.read_bytes())
    if not (document.get("train") and document.get("val")) or document["train"] == document["val"]:
        return None
    root = find_yolo_root(config_path)
    train, held_out = (_select_frames(config_path, root, document[name], frames) for name in ("train", "val"))
    paths = {frame.path for frame in held_out}
    return DatasetSplit([frame for frame in train if frame.path not in paths], held_out, "held out as given")


def _select_frames(
    config_path: Path, root: Path, entries: object, frames: list[LabeledFrame]
) -> list[LabeledFrame]:
    """An entry is a directory, or a text file with one image path per line."""
    paths = set()
    for entry in entries if isinstance(entries, list) else [entries]:
        path = _resolve_under_root(root, str(entry))
        if path is None:
            raise MastheadError(f"{config_path}: {entry} is not under {root}. Correct that path.")
        if path.is_file():
            lines = path.read_text(encoding="utf-8-sig").splitlines()
            paths |= {_resolve_under_root(root, line.strip()) for line in lines if line.strip()}
        else:
            paths.add(path)
    return [frame for frame in frames if not paths.isdisjoint([frame.path, *frame.path.parents])]


def _resolve_under_root(root: Path, entry: str) -> Path | None:
    """Returns the longest suffix of `entry` that exists under `root`. Its prefix is often another host's."""
    path = PureWindowsPath(entry)
    parts = [part for part in path.parts if part not in ("..", path.anchor)]
    suffix_paths = (root.joinpath(*parts[start:]) for start in range(len(parts)))
    return next((suffix_path for suffix_path in suffix_paths if suffix_path.exists()), None)
