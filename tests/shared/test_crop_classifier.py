import numpy as np
import pytest

from masthead_loadtest.simulator.flight import Flight
from masthead_loadtest.simulator.scenario import Scenario, Target
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.models.crop_classifier import INPUT_PX, CropClassifier, extract_crop
from masthead_shared.models.settings import RuntimeSettings


@pytest.fixture(scope="module")
def classifier():
    return CropClassifier(RuntimeSettings())


@pytest.fixture(scope="module")
def frame_and_boxes():
    targets = (
        Target(kind="swimmer", variant="floating", east_m=-8, north_m=0),
        Target(kind="boat", variant="motorboat", east_m=6, north_m=0),
    )
    flight = Flight(Scenario(seed=5, width=640, height=360, duration_s=1, camera="hover", targets=targets))
    object_boxes = [truth.box for truth in flight.truth(0)]
    return FrameBuffer.from_rgb(flight.picture(0)), np.array([*object_boxes, (300, 20, 30, 30)])


def test_swimmer_boat_and_water_are_distinguished(classifier, frame_and_boxes):
    probabilities = classifier.classify(*frame_and_boxes)
    labels = [classifier.classes[index] for index in probabilities.argmax(axis=1)]
    assert labels == ["person", "vessel", "background"]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_result_does_not_depend_on_the_other_boxes(classifier, frame_and_boxes):
    frame, object_boxes = frame_and_boxes
    together = classifier.classify(frame, object_boxes)
    np.testing.assert_array_equal(classifier.classify(frame, object_boxes[1:2])[0], together[1])
    assert classifier.classify(frame, object_boxes[:0]).shape == (0, len(classifier.classes))


@pytest.mark.parametrize("side_px", [20, 60, 150, 300])
def test_box_fills_the_central_half_of_its_crop(side_px):
    rgb = np.zeros((720, 900, 3), np.uint8)
    rgb[211 : 211 + side_px, 305 : 305 + side_px] = 255
    crop = extract_crop(FrameBuffer.from_rgb(rgb), np.array([305.0, 211, side_px, side_px]))
    rows, columns = np.nonzero(crop[..., 1] > 127)
    np.testing.assert_allclose([rows.mean(), columns.mean()], (INPUT_PX - 1) / 2, atol=0.6)
    assert len(rows) == pytest.approx((INPUT_PX / 2) ** 2, rel=0.06)


@pytest.mark.parametrize("shape", [(2, 2), (2, 3000), (50, 70)])
@pytest.mark.parametrize("box", [(0, 0, 0, 0), (-500, -500, 20, 20), (9000, 1, 5, 5), (-99, -99, 9000, 9000)])
def test_box_beyond_the_frame_replicates_its_border(shape, box):
    crop = extract_crop(FrameBuffer.from_rgb(np.full((*shape, 3), 90, np.uint8)), np.array(box, float))
    assert crop.shape == (INPUT_PX, INPUT_PX, 3)
    np.testing.assert_allclose(crop, 90, atol=2)
