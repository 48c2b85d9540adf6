import json

import cv2
import numpy as np
import pytest
import torch

from masthead_detector.segmenter import SurfaceSegmenter
from masthead_detector.settings import DetectorSettings
from masthead_detector.stage import BUNDLED_MODEL, Detector
from masthead_detector.training import classifier, dinov2
from masthead_detector.training.batches import BatchLoader, collate_crops
from masthead_detector.training.crops import Annotation, Crop, Role, create_sampler
from masthead_detector.training.dataset import MaskValue
from masthead_detector.training.scores import score_detector
from masthead_detector.training.segmenter import train_segmenter
from masthead_detector.training.settings import (
    Augmentation,
    ClassifierSettings,
    LabelledSet,
    SegmenterSettings,
    TrainingSettings,
)
from masthead_detector.training.shapes import render_shapes
from masthead_detector.training.trainer import train_detector
from masthead_shared.errors import MastheadError
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.models.crop_classifier import CLASSES, CropClassifier
from masthead_shared.models.settings import RuntimeSettings

PLAIN = Augmentation(recolor_fraction=0, clutter_fraction=0, min_object_px=16, max_object_px=36)


@pytest.fixture(scope="module")
def discs(tmp_path_factory):
    """Red discs on blue, as a COCO directory."""
    torch.set_num_threads(1)
    directory, random = tmp_path_factory.mktemp("discs"), np.random.default_rng(0)
    images, annotations = [], []
    for index in range(4):
        bgr = random.normal((120, 80, 20), 4, (200, 240, 3)).clip(0).astype(np.uint8)
        x, y = random.integers(50, 150, 2).tolist()
        cv2.circle(bgr, (x, y), 12, (20, 20, 240), cv2.FILLED)
        cv2.imwrite(str(directory / f"{index}.png"), bgr)
        images.append({"id": index, "file_name": f"{index}.png"})
        annotations.append({"image_id": index, "category_id": 1, "bbox": [x - 12, y - 12, 25, 25]})
    document = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "disc"}]}
    (directory / "labels.json").write_text(json.dumps(document))
    return (LabelledSet(labels=directory),)


def make_settings(sets, **changes):
    defaults = {"classes": ("disc",), "crop_sizes_px": (64,), "batch_px": 8 * 64 * 64, "augmentation": PLAIN}
    return TrainingSettings(sets=sets, **defaults | changes)


def test_short_run_learns_a_custom_class(discs, tmp_path):
    model = train_detector(make_settings(discs, steps=200), tmp_path, device="cpu")
    detector = Detector(DetectorSettings(model=model.path), RuntimeSettings(device="cpu"))
    assert score_detector(detector, discs)["disc"].ap50 > 0.9


def test_interrupted_run_resumes_to_the_same_weights(discs, tmp_path):
    settings = make_settings(discs, steps=6, checkpoint_steps=2)

    def interrupt_run(progress):
        if progress.step == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_detector(settings, tmp_path / "resumed", device="cpu", on_progress=interrupt_run)
    with pytest.raises(MastheadError, match="already holds"):
        train_detector(settings, tmp_path / "resumed", device="cpu")
    with pytest.raises(MastheadError, match="other settings"):
        train_detector(make_settings(discs, steps=7), tmp_path / "resumed", device="cpu", resume=True)
    resumed = train_detector(settings, tmp_path / "resumed", device="cpu", resume=True)
    assert resumed.digest == train_detector(settings, tmp_path / "uninterrupted", device="cpu").digest


def test_class_without_labels_is_rejected(discs, tmp_path):
    with pytest.raises(MastheadError, match="nothing is labeled 'ship'"):
        train_detector(make_settings(discs, classes=("disc", "ship")), tmp_path, device="cpu")


def test_boxes_stay_tight_on_rotated_scaled_and_pasted_objects(discs, tmp_path):
    sampler = create_sampler(make_settings(discs), tmp_path)
    random, errors = np.random.default_rng(0), []
    for crop in (sampler.sample_crop(64, random) for _ in range(600)):
        if [item.role for item in crop.annotations] == [Role.TARGET]:
            red = crop.pixels[..., 0].astype(float)
            x, y, width, height = cv2.boundingRect((red > (red.max() + np.median(red)) / 2).astype(np.uint8))
            errors.append(crop.annotations[0].corners - (x, y, x + width, y + height))
    assert len(errors) > 30
    assert np.abs(np.median(errors, axis=0)).max() < 1
    assert np.quantile(np.abs(errors), 0.9) < 2


def test_nothing_is_pasted_on_land(discs, tmp_path):
    for name in ("images", "masks"):
        (tmp_path / name).mkdir()
    cv2.imwrite(tmp_path / "images/field.png", np.full((300, 300, 3), 90, np.uint8))
    cv2.imwrite(tmp_path / "masks/field.png", np.full((30, 30), MaskValue.LAND, np.uint8))
    land = LabelledSet(labels=tmp_path / "images", masks=tmp_path / "masks", background_only=True)
    sampler, random = create_sampler(make_settings((land, *discs)), tmp_path), np.random.default_rng(0)
    on_land = [
        crop for crop in (sampler.sample_crop(64, random) for _ in range(100)) if crop.image_index == 0
    ]
    assert len(on_land) > 15
    assert not any(crop.annotations for crop in on_land)


def test_mosaic_maps_each_box_back_to_its_source_image(discs):
    corners = np.array([2.0, 3, 5, 6])
    planes = [np.full((8, 8, 3), index, np.uint8) for index in range(8)]
    crops = [
        Crop(pixels, pixels[..., 0], index, np.eye(2, 3), [Annotation(corners, index, Role.TARGET)])
        for index, pixels in enumerate(planes)
    ]
    batch = collate_crops(crops[::-1], 2)
    assert batch.annotations.shape == (2, 4, 6)
    loader = BatchLoader(lambda *_: batch, make_settings(discs))
    for mosaic, rows in enumerate(batch.annotations.int().tolist()):
        for left, top, _, _, index, _ in rows:
            loader.record_false_positives(batch, torch.tensor([[mosaic, left, top]]))
            assert batch.pixels[mosaic, top, left, 0] == index
            assert loader.false_positives[-1] == (index, 2, 3, 1)


@pytest.mark.parametrize("kind", ["person", "vessel", "float", "flotsam"])
def test_rendered_shape_has_a_box_around_its_opaque_pixels(kind):
    for shape in render_shapes(kind, 12, 0):
        points = np.argwhere(shape.cutout.alpha > 0.99)[:, ::-1]
        assert (points >= shape.cutout.hull.min(axis=0) - 1).all()
        assert (points <= shape.cutout.hull.max(axis=0) + 1).all()


def test_candidate_labels_distinguish_match_part_distractor_and_background():
    annotations = [(10, 10, 50, 30, 1, Role.TARGET), (90, 90, 110, 110, 0, Role.DISTRACTOR)]
    squares = [(32, 20, 40), (15, 20, 8), (100, 100, 20), (20, 130, 20)]
    labels, offsets = classifier.assign_labels(
        torch.tensor([squares]).float(), torch.tensor([annotations]).float()
    )
    expected = [
        CLASSES.index("vessel"),
        classifier.AMBIGUOUS,
        CLASSES.index("other"),
        CLASSES.index("background"),
    ]
    assert labels[0].tolist() == expected
    np.testing.assert_allclose(offsets[0, 0], (-0.05, 0, 0, np.log(0.5)), atol=1e-6)


def test_trained_classifier_loads_in_the_runtime(discs, tmp_path, monkeypatch):
    monkeypatch.setattr(classifier, "_FEATURE_BLOCKS", (1, 2, 3))
    monkeypatch.setattr(dinov2.Dinov2, "load_pretrained", lambda *_: None)
    settings = ClassifierSettings(
        classes=("disc",),
        sets=discs,
        dinov2_weights=tmp_path,
        detector=BUNDLED_MODEL,
        example_count=2,
        steps=2,
    )
    model = classifier.train_classifier(settings, tmp_path, device="cpu")
    frame = FrameBuffer.from_rgb(np.zeros((64, 64, 3), np.uint8))
    probabilities = CropClassifier(RuntimeSettings(), model.path).classify(
        frame, np.array([[9.0, 9, 20, 20]])
    )
    assert probabilities.sum() == pytest.approx(1)


def test_trained_segmenter_loads_in_the_runtime(discs, tmp_path):
    settings = SegmenterSettings(classes=("disc",), sets=discs, steps=2, batch_size=2)
    segmenter = SurfaceSegmenter(RuntimeSettings(), train_segmenter(settings, tmp_path, device="cpu").path)
    mask = segmenter.segment_frame(FrameBuffer.from_rgb(np.zeros((720, 1280, 3), np.uint8)))
    assert (mask.width, mask.height, len(mask.water), len(mask.sky)) == (48, 28, 48 * 28, 48 * 28)
