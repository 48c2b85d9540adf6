"""Samples training crops: a window of a labeled image, augmented, with cut-outs pasted on it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from masthead_detector.training import cutout_augmentation, photometric
from masthead_detector.training.dataset import Image, MaskValue, TrainingImage, TrainingObject, load_images
from masthead_detector.training.photometric import sample_log_uniform
from masthead_detector.training.settings import RunSettings, ShapeKind
from masthead_detector.training.shapes import VIEW_GROUP_SIZE, RenderedShape, render_shapes
from masthead_shared.datasets.cutouts import Cutout, paste_cutout
from masthead_shared.errors import MastheadError

type Corners = NDArray[np.float64]
"""Left, top, right and bottom in a crop's pixels."""

_MAX_ENLARGEMENT = 1.8
_MIN_VISIBLE_FRACTION = 0.45
_DETAILED_OBJECT_PX = 28
_MIN_PASTE_CONTRAST, _MIN_TARGET_CONTRAST = 26, 22
_MIN_DISTRACTOR_PX = 9
_MAX_UPRIGHT_TILT_DEG = 8
_OPEN_WATER_FRACTION = 0.9
_LAND_PATCH_PX = 48


class Role(IntEnum):
    TARGET = 1
    IGNORED = 2
    """Too truncated, small, large or uncertain to require. The loss ignores its class there."""
    DISTRACTOR = 3
    """A pasted object of no class."""


class Annotation(NamedTuple):
    corners: Corners
    class_index: int
    role: Role


class Location(NamedTuple):
    """A point in a training image, and the scale of a crop around it."""

    image_index: int
    x: float
    y: float
    scale: float


@dataclass
class Crop:
    pixels: Image
    mask: Image
    """A `MaskValue` for each pixel."""
    image_index: int
    transform: NDArray[np.float64]
    """From the image's pixels to the crop's."""
    annotations: list[Annotation] = field(default_factory=list)
    is_thermal: bool = False


class _WeightedChoice[Item]:
    def __init__(self, items: Sequence[Item], weights: Sequence[float]) -> None:
        self.items = items
        self._cumulative = np.cumsum(weights)

    def sample(self, random: Generator) -> Item:
        return self.items[int(self._cumulative.searchsorted(random.random() * self._cumulative[-1]))]


class CropSampler:
    def __init__(self, images: list[TrainingImage], settings: RunSettings) -> None:
        self._images = images
        self._settings = settings
        self._augmentation = augmentation = settings.augmentation
        image_counts = Counter(image.set_index for image in images)
        weights = [settings.sets[image.set_index].weight / image_counts[image.set_index] for image in images]
        self._backgrounds = _WeightedChoice(range(len(images)), weights)
        objects = [(index, item) for index, image in enumerate(images) for item in image.objects]
        targets = [(index, item) for index, item in objects if not item.is_ignored]
        for class_index in sorted(
            set(range(len(settings.classes))) - {item.class_index for _, item in targets}
        ):
            name = settings.classes[class_index]
            raise MastheadError(f"classes: nothing is labeled {name!r}. Rename a label to it or drop it.")
        self._targets = self._balance_objects(targets)
        self._cutouts = self._balance_objects([(index, item) for index, item in objects if item.cutout])
        kinds: dict[str | None, ShapeKind] = {
            name: kind for kind, name in augmentation.rendered_classes.items()
        }
        if kinds:
            kinds[None] = "flotsam"
        self._shapes = {
            name: render_shapes(kind, augmentation.rendered_count, settings.worker_count)
            for name, kind in kinds.items()
        }

    def sample_crop(self, size: int, random: Generator, false_positives: Sequence[Location] = ()) -> Crop:
        """Returns an augmented crop of `size` pixels a side, possibly at one of `false_positives`."""
        augmentation = self._augmentation
        is_on_object = random.random() < augmentation.object_fraction
        has_pastes = random.random() < augmentation.paste_fraction * (0.3 if is_on_object else 1)
        if is_on_object:
            location = self._sample_object_location(size, random)
        else:
            location = self._sample_background_location(random, false_positives, prefer_water=has_pastes)
        crop = self._extract_crop(location, size, random)
        is_open_water = bool((crop.mask == MaskValue.WATER).mean() > _OPEN_WATER_FRACTION)
        if is_open_water and not crop.annotations and random.random() < augmentation.thermal_fraction:
            crop.pixels, crop.is_thermal = photometric.to_thermal_background(crop.pixels, random), True
        else:
            self._augment_background(crop, is_open_water, random)
        if has_pastes and self._cutouts.items:
            for _ in range(random.integers(1, 2 + size**2 // 4000)):
                self._paste_random_object(crop, random)
        self._add_camera_effects(crop, random)
        crop.annotations = [
            item._replace(role=Role.IGNORED)
            if item.role == Role.TARGET and _is_faint(crop, item.corners)
            else item
            for item in crop.annotations
        ]
        return crop

    def sample_overview_crop(self, size: int, image_side_px: float, random: Generator) -> Crop:
        """Returns an augmented crop of an image whose longer side is reduced to `image_side_px`."""
        index = self._backgrounds.sample(random)
        image_size = np.array(self._images[index].levels[0].shape[1::-1])
        scale = image_side_px / image_size.max()
        slack = np.maximum(image_size - size / scale, 0) / 2 + 0.1 * size / scale
        x, y = image_size / 2 + random.uniform(-1, 1, 2) * slack
        crop = self._extract_crop(Location(index, x, y, scale), size, random)
        is_water = crop.mask == MaskValue.WATER
        if is_water.any() and random.random() < self._augmentation.recolor_fraction:
            alpha = np.asarray(cv2.blur(is_water.astype(np.float32), (5, 5)), np.float32).clip(0, 1)
            recolored = photometric.recolor_water(
                crop.pixels, random, crop.pixels[is_water].mean(axis=0).tolist()
            )
            crop.pixels = np.asarray(cv2.blendLinear(recolored, crop.pixels, alpha, 1 - alpha), np.uint8)
        self._add_clutter(crop, random)
        for _ in range(random.integers(0, 4)):
            self._paste_random_object(crop, random)
        self._add_camera_effects(crop, random)
        return crop

    def _extract_crop(self, location: Location, size: int, random: Generator) -> Crop:
        """Returns the window at `location`, randomly rotated, stretched and mirrored."""
        image = self._images[location.image_index]
        angle_deg = self._sample_angle_deg(self._settings.sets[image.set_index].side_view, random)
        transform = np.asarray(cv2.getRotationMatrix2D((0, 0), angle_deg, location.scale), np.float64)
        transform[0] *= sample_log_uniform(random, 0.85, 1.18) * (-1 if random.random() < 0.5 else 1)
        transform[:, 2] = size / 2 - transform[:, :2] @ (location.x, location.y)
        level = int(np.clip(np.floor(0.4 - np.log2(location.scale)), 0, len(image.levels) - 1))
        border = cv2.BORDER_CONSTANT if random.random() < 0.3 else cv2.BORDER_REPLICATE
        pixels = cv2.warpAffine(
            image.levels[level], _to_warp(transform, level), (size, size), borderMode=border
        )
        mask = np.full((1, 1), MaskValue.WATER, np.uint8) if image.mask is None else image.mask
        warp = _to_warp(transform, 1)
        if image.mask is None:  # one pixel that covers the image
            warp = _to_warp(transform @ np.diag([*image.levels[0].shape[1::-1], 1]), 0)
        warped_mask = cv2.warpAffine(mask, warp, (size, size), flags=cv2.INTER_NEAREST)
        crop = Crop(
            np.asarray(pixels, np.uint8), np.asarray(warped_mask, np.uint8), location.image_index, transform
        )
        for item in image.objects:
            points = item.hull @ transform[:, :2].T + transform[:, 2]
            corners = np.concatenate([points.min(axis=0), points.max(axis=0)])
            self._annotate(crop, corners, item.class_index, Role.IGNORED if item.is_ignored else Role.TARGET)
        return crop

    def _balance_objects(
        self, objects: list[tuple[int, TrainingObject]]
    ) -> _WeightedChoice[tuple[int, TrainingObject]]:
        """A set's class of n objects is sampled in proportion to the cube root of n, as most are repeats."""
        groups = [(self._images[index].set_index, item.class_index) for index, item in objects]
        counts = Counter(groups)
        weights = []
        for (set_index, class_index), (_, item) in zip(groups, objects, strict=True):
            name = self._settings.classes[class_index]
            weight = self._settings.sets[set_index].weight / counts[set_index, class_index] ** (2 / 3)
            weight *= self._augmentation.class_weights.get(name, 1) * min(
                1, item.size_px / _DETAILED_OBJECT_PX
            )
            weights.append(weight * (2 if name in self._augmentation.person_classes else 1))
        return _WeightedChoice(objects, weights)

    def _get_min_size_px(self, class_index: int) -> float:
        is_vessel = self._settings.classes[class_index] in self._augmentation.vessel_classes
        return max(self._augmentation.min_object_px, self._augmentation.min_vessel_px * is_vessel)

    def _sample_size_px(self, source_px: float, min_px: float, crop_px: int, random: Generator) -> float:
        max_px = min(self._augmentation.max_object_px, 0.85 * crop_px, _MAX_ENLARGEMENT * source_px)
        # The larger of two samples, since the smallest sizes carry little information about the class.
        return max(sample_log_uniform(random, min(min_px, max_px), max_px) for _ in range(2))

    def _sample_angle_deg(self, is_upright: bool, random: Generator) -> float:
        if random.random() >= self._augmentation.rotation_fraction:
            return 0.0
        if is_upright:
            return random.uniform(-_MAX_UPRIGHT_TILT_DEG, _MAX_UPRIGHT_TILT_DEG)
        return random.uniform(0, 360) if random.random() < 0.6 else 90.0 * int(random.integers(4))

    def _sample_object_location(self, size: int, random: Generator) -> Location:
        index, item = self._targets.sample(random)
        scale = self._sample_size_px(item.size_px, self._get_min_size_px(item.class_index), size, random)
        scale /= item.size_px
        if random.random() < 0.08:  # part of a large object, as a sweep tile shows it
            scale = max(scale, sample_log_uniform(random, 0.4, 1.2))
        x, y = item.hull.mean(axis=0) + random.uniform(-0.38, 0.38, 2) * max(size / scale, item.size_px)
        return Location(index, x, y, scale)

    def _sample_background_location(
        self, random: Generator, false_positives: Sequence[Location], prefer_water: bool
    ) -> Location:
        if false_positives and random.random() < self._augmentation.mined_fraction:
            index, x, y, scale = false_positives[int(random.integers(len(false_positives)))]
            scale = min(scale * sample_log_uniform(random, 0.8, 1.25), _MAX_ENLARGEMENT)
        else:
            index = self._backgrounds.sample(random)
            image = self._images[index]
            on_water = len(image.water_points) > 0 and random.random() < (0.8 if prefer_water else 0.25)
            points = image.water_points if on_water else image.contrast_points
            x, y = points[random.integers(len(points))]
            min_scale = max(0.12, 1.5 * self._augmentation.max_object_px / min(image.levels[0].shape[:2]))
            scale = sample_log_uniform(random, min(min_scale, 0.5) if random.random() < 0.4 else 0.5, 1.5)
        return Location(
            index, x + random.uniform(-20, 20) / scale, y + random.uniform(-20, 20) / scale, scale
        )

    def _augment_background(self, crop: Crop, is_open_water: bool, random: Generator) -> None:
        if random.random() < self._augmentation.recolor_fraction:
            names = {self._settings.classes[item.class_index] for item in crop.annotations}
            if random.random() < 0.25 and names.isdisjoint(self._augmentation.fixed_hue_classes):
                crop.pixels = photometric.rotate_hue(crop.pixels, random.uniform(-np.pi, np.pi), 1)
            if is_open_water:
                crop.pixels = photometric.recolor_water(crop.pixels, random, cv2.mean(crop.pixels)[:3])
        self._add_clutter(crop, random)

    def _add_camera_effects(self, crop: Crop, random: Generator) -> None:
        if not crop.annotations and random.random() < 0.06:
            photometric.add_overlay(crop.pixels, random)
        crop.pixels = photometric.add_camera_effects(crop.pixels, random)
        if crop.is_thermal or random.random() < self._augmentation.monochrome_fraction:
            crop.pixels = photometric.to_monochrome(crop.pixels)
            if random.random() < 1 / 3:
                crop.pixels = 255 - crop.pixels

    def _add_clutter(self, crop: Crop, random: Generator) -> None:
        for _ in range(2):
            if random.random() >= self._augmentation.clutter_fraction:
                break
            crop.pixels = photometric.add_clutter(crop.pixels, _compute_protected_mask(crop), random)

    def _annotate(self, crop: Crop, corners: Corners, class_index: int, role: Role) -> None:
        left, top, right, bottom = corners.tolist()
        size = len(crop.pixels)
        if right <= 0 or bottom <= 0 or left >= size or top >= size:
            return
        visible = corners.clip(0, size)
        visible_fraction = (visible[2:] - visible[:2]).prod() / ((right - left) * (bottom - top))
        long_px = max(right - left, bottom - top)
        is_in_range = (
            0.75 * self._get_min_size_px(class_index) <= long_px <= 1.4 * self._augmentation.max_object_px
        )
        if role == Role.TARGET and not (is_in_range and visible_fraction >= _MIN_VISIBLE_FRACTION):
            role = Role.IGNORED
        crop.annotations.append(Annotation(visible, class_index, role))

    def _paste_random_object(self, crop: Crop, random: Generator) -> None:
        size = len(crop.pixels)
        center = random.uniform(0.06, 0.94, 2) * size
        if crop.mask[int(center[1]), int(center[0])] != MaskValue.WATER:
            return
        if not crop.is_thermal and random.random() < self._augmentation.distractor_fraction:
            self._paste_distractor(crop, center, random)
            return
        image_index, item = self._cutouts.sample(random)
        name = self._settings.classes[item.class_index]
        if crop.is_thermal and name in self._augmentation.fixed_hue_classes:
            return
        is_vessel = name in self._augmentation.vessel_classes
        is_group = random.random() < self._augmentation.group_fraction * (2 if is_vessel else 1)
        count = int(random.integers(2, VIEW_GROUP_SIZE + 1 if is_vessel else 4)) if is_group else 1
        if name in self._shapes and random.random() < self._augmentation.rendered_fraction:
            start = int(random.integers(len(self._shapes[name]) // VIEW_GROUP_SIZE)) * VIEW_GROUP_SIZE
            shapes = [
                self._shapes[name][start + offset] for offset in random.permutation(VIEW_GROUP_SIZE)[:count]
            ]
        else:
            shapes = [self._augment_cutout(image_index, item, not is_group, random) for _ in range(count)]
        cutouts = [shape.cutout for shape in shapes]
        source_px = float(np.ptp(cutouts[0].hull, axis=0).max())
        min_px = self._get_min_size_px(item.class_index) * (2 if is_group else 1)
        size_px = self._sample_size_px(source_px, min_px, size, random)
        if crop.is_thermal:
            level = min(255, crop.pixels.mean() + random.uniform(45, 190))
            if name in self._augmentation.person_classes and random.random() < 0.6:
                cutouts, size_px = (
                    [cutout_augmentation.create_warm_head(level, random)],
                    random.uniform(8, 14),
                )
            else:
                cutouts = [cutout_augmentation.to_white_hot(cutout, level, random) for cutout in cutouts]
        if _is_clear(crop, center, 0.4 * size_px):
            angle_deg = self._sample_angle_deg(shapes[0].is_upright, random)
            self._paste_row(crop, cutouts, item.class_index, (center, size_px, angle_deg), random)

    def _paste_row(
        self,
        crop: Crop,
        cutouts: list[Cutout],
        class_index: int,
        placement: tuple[NDArray[np.float64], float, float],
        random: Generator,
    ) -> None:
        """Pastes `cutouts` side by side. `placement` is the row's center, object size and angle."""
        center, size_px, angle_deg = placement
        _, sides, rectangle_deg = cv2.minAreaRect(cutouts[0].hull)
        across = np.radians(rectangle_deg + 90 * (sides[0] > sides[1]) - angle_deg)
        direction = np.array([np.cos(across), np.sin(across)]) * (
            1 if np.sin(across) >= 0 else -1
        )  # far to near
        is_vessel = self._settings.classes[class_index] in self._augmentation.vessel_classes
        spacing = random.uniform(0.65, 1.3) if is_vessel else random.uniform(0.85, 1.4)
        step = direction * size_px * max(min(sides) / max(sides), 0.3) * spacing
        occupied = list(crop.annotations)
        if is_vessel and not crop.is_thermal and random.random() < (0.7 if len(cutouts) > 1 else 0.12):
            _draw_pier(crop, center, direction, size_px, len(cutouts) == 1, random)
        for index, cutout in enumerate(cutouts):
            position = center + step * (index - (len(cutouts) - 1) / 2) + random.normal(0, 0.04 * size_px, 2)
            if not _is_clear(crop, position, 0.3 * size_px, occupied):
                continue
            scale = size_px * random.uniform(0.85, 1.1) / float(np.ptp(cutout.hull, axis=0).max())
            before = crop.pixels.copy()
            corners = _paste_centered(crop, cutout, position, scale, angle_deg)
            if _has_contrast(crop.pixels, before, corners):
                self._annotate(crop, corners, class_index, Role.TARGET)
            else:
                crop.pixels = before

    def _paste_distractor(self, crop: Crop, center: NDArray[np.float64], random: Generator) -> None:
        kinds = ("water", "whitecap", "wake", "debris", "land", "flotsam")
        kind = random.choice(kinds, p=(0.1, 0.14, 0.04, 0.14, 0.22, 0.36)) if self._shapes else "water"
        is_upright = False
        if kind == "flotsam":
            shape = self._shapes[None][random.integers(len(self._shapes[None]))]
            cutout, is_upright = shape.cutout, shape.is_upright
        elif kind == "land":
            location = self._sample_background_location(random, (), prefer_water=False)
            source = self._extract_crop(location, _LAND_PATCH_PX, random)
            if source.annotations or (source.mask == MaskValue.LAND).mean() < 0.8:
                return
            cutout, is_upright = (
                cutout_augmentation.create_land_patch(source.pixels, random),
                random.random() < 0.5,
            )
        elif kind == "debris":
            cutout = cutout_augmentation.create_debris(crop.pixels, random)
        elif kind == "water":
            template = self._cutouts.sample(random)[1].cutout
            assert template is not None
            cutout = cutout_augmentation.create_water_patch(template, crop.pixels, random)
        else:
            cutout = cutout_augmentation.create_whitecap(crop.pixels, random)
            if kind == "wake":
                cutout = cutout_augmentation.add_wake(cutout, random.uniform(2, 5), random)
        source_px = float(np.ptp(cutout.hull, axis=0).max())
        size_px = self._sample_size_px(source_px, _MIN_DISTRACTOR_PX, len(crop.pixels), random)
        size_px *= 0.3 if kind == "wake" else 1
        if _is_clear(crop, center, size_px * (1.5 if kind == "wake" else 0.55)):
            angle_deg = self._sample_angle_deg(is_upright, random)
            corners = _paste_centered(crop, cutout, center, size_px / source_px, angle_deg)
            if kind in {"debris", "land", "flotsam"}:
                self._annotate(crop, corners, 0, Role.DISTRACTOR)

    def _augment_cutout(
        self, image_index: int, item: TrainingObject, may_add_wake: bool, random: Generator
    ) -> RenderedShape:
        cutout, augmentation = item.cutout, self._augmentation
        assert cutout is not None
        name = self._settings.classes[item.class_index]
        is_person = name in augmentation.person_classes
        is_recolored = (
            name not in augmentation.fixed_hue_classes and random.random() < augmentation.recolor_fraction
        )
        if is_recolored and random.random() < (0.3 if is_person else 0.6):
            cutout = cutout_augmentation.recolor(cutout, random)
        if self._settings.sets[self._images[image_index].set_index].side_view:
            if not is_person:
                return RenderedShape(cutout, is_upright=True)
            if random.random() < 0.65:
                return RenderedShape(cutout_augmentation.crop_at_waterline(cutout, random), is_upright=True)
            cutout = cutout_augmentation.align_horizontally(cutout, 1, mirror=random.random() < 0.5)
            return RenderedShape(cutout_augmentation.submerge(cutout, random), is_upright=False)
        if is_person and random.random() < augmentation.life_jacket_fraction:
            cutout = cutout_augmentation.add_life_jacket(cutout, random)
        elif is_recolored and name in augmentation.vessel_classes:
            stretch = sample_log_uniform(random, 0.9, 2.2) if may_add_wake else 1.2
            cutout = cutout_augmentation.align_horizontally(cutout, stretch, mirror=random.random() < 0.5)
            if random.random() < 0.55:
                cutout = cutout_augmentation.repaint_deck(cutout, random)
            if may_add_wake and random.random() < 0.35:
                cutout = cutout_augmentation.add_wake(cutout, random.uniform(0.5, 3), random)
        elif is_recolored and is_person:
            stretch = sample_log_uniform(random, 0.8, 1.3)
            cutout = cutout_augmentation.align_horizontally(cutout, stretch, mirror=random.random() < 0.5)
            if random.random() < 0.45:
                cutout = cutout_augmentation.add_wetsuit(cutout, random)
            if random.random() < 0.3:
                cutout = cutout_augmentation.add_board(cutout, random)
            elif random.random() < 0.6:
                cutout = cutout_augmentation.submerge(cutout, random)
            if may_add_wake and random.random() < 0.15:
                cutout = cutout_augmentation.add_wake(cutout, random.uniform(0.3, 1.2), random)
        return RenderedShape(cutout, is_upright=False)


def create_sampler(settings: RunSettings, scratch_directory: Path) -> CropSampler:
    images = load_images(settings.sets, settings.classes, scratch_directory, max(1, settings.worker_count))
    return CropSampler(images, settings)


def _to_warp(transform: NDArray[np.float64], level: int) -> NDArray[np.float64]:
    """Converts `transform`, whose origin is a pixel's corner, to OpenCV's pixel centers at `level`."""
    linear = transform[:, :2] * 2**level
    return np.column_stack([linear, transform[:, 2] + linear.sum(axis=1) / 2 - 0.5])


def _is_clear(
    crop: Crop, center: NDArray[np.float64], margin_px: float, annotations: list[Annotation] | None = None
) -> bool:
    """Returns whether `center` is inside the crop, and `margin_px` or more from every annotation."""
    x, y = center.tolist()
    boxes = (item.corners.tolist() for item in (crop.annotations if annotations is None else annotations))
    return 0 <= min(x, y) <= max(x, y) < len(crop.pixels) and not any(
        left - margin_px < x < right + margin_px and top - margin_px < y < bottom + margin_px
        for left, top, right, bottom in boxes
    )


def _paste_centered(
    crop: Crop, cutout: Cutout, center: NDArray[np.float64], scale: float, angle_deg: float
) -> Corners:
    """Pastes `cutout` so that its hull is centered on `center`."""
    offset = (cutout.hull.min(axis=0) + cutout.hull.max(axis=0) - cutout.alpha.shape[::-1]) / 2
    center = center - cv2.getRotationMatrix2D((0, 0), angle_deg, scale)[:, :2] @ offset
    left, top, width, height = paste_cutout(crop.pixels, cutout, center.tolist(), scale, angle_deg)
    return np.array([left, top, left + width, top + height])


def _draw_pier(
    crop: Crop,
    center: NDArray[np.float64],
    direction: NDArray[np.float64],
    vessel_px: float,
    is_alongside: bool,
    random: Generator,
) -> None:
    """Draws a pier past the ends of a row of vessels that runs in `direction`, or beside one vessel."""
    normal = np.array([-direction[1], direction[0]]) * random.choice((-1, 1))
    along, offset = (normal, -0.25 * direction) if is_alongside else (direction, 0.55 * normal)
    ends = center + vessel_px * (offset + np.outer((-random.uniform(1, 3), random.uniform(1, 3)), along))
    color = random.uniform(70, 215) * random.uniform((1, 0.94, 0.8), (1.05, 1, 1))
    thickness_px = max(1, round(vessel_px * random.uniform(0.06, 0.25)))
    layer = crop.pixels.copy()
    for shift_px, gain in ((1 + thickness_px // 4, 0.3), (0, 1)):
        start, stop = (ends + np.array([0, shift_px])).astype(int).tolist()
        cv2.line(layer, start, stop, (gain * color).tolist(), thickness_px, cv2.LINE_AA)
    protected = _compute_protected_mask(crop)
    crop.pixels = np.asarray(cv2.blendLinear(crop.pixels, layer, protected, 1 - protected), np.uint8)


def _has_contrast(after: Image, before: Image, corners: Corners) -> bool:
    """A paste that a labeler would not see would train the model to detect noise."""
    left, top, right, bottom = corners.clip(0, len(after) - 1).astype(int)
    window = np.s_[top : bottom + 1, left : right + 1]
    change = cv2.blur(cv2.absdiff(after[window], before[window]), (3, 3)).max()
    return bool(change >= _MIN_PASTE_CONTRAST + cv2.meanStdDev(before[window])[1].max())


def _is_faint(crop: Crop, corners: Corners) -> bool:
    """Augmentation can leave an object invisible, and the loss must not require it then."""
    left, top, right, bottom = corners.astype(int).tolist()
    window = crop.pixels[top : bottom + 1, left : right + 1]
    return bool(cv2.absdiff(window, np.full_like(window, cv2.mean(window)[:3])).max() < _MIN_TARGET_CONTRAST)


def _compute_protected_mask(crop: Crop) -> NDArray[np.float32]:
    """Returns 1 on annotated objects and outside the water, with soft edges."""
    mask = (crop.mask != MaskValue.WATER).astype(np.float32)
    for left, top, right, bottom in (item.corners for item in crop.annotations):
        center = ((left + right) / 2, (top + bottom) / 2)
        cv2.ellipse(mask, (center, (right - left + 3, bottom - top + 3), 0), (1,), cv2.FILLED)
    return np.asarray(cv2.blur(mask, (7, 7)), np.float32).clip(0, 1)
