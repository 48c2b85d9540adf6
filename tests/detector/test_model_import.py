"""Compares imported models with ultralytics' predictions. The models are untrained."""

import shutil
from argparse import Namespace

import cv2
import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

from masthead_detector.model_import.importer import import_model
from masthead_detector.settings import DetectorSettings
from masthead_detector.stage import Detector
from masthead_detector.training.scores import detect_still
from masthead_detector.yolo import Yolo, read_architecture
from masthead_shared.errors import MastheadError
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.geometry import boxes
from masthead_shared.models.settings import RuntimeSettings

NAMES = {0: "kayak", 1: "person"}
IMAGE = cv2.resize(np.random.default_rng(0).integers(0, 256, (9, 16, 3), np.uint8), (320, 180))


@pytest.fixture(scope="module", autouse=True)
def single_torch_thread():
    torch.set_num_threads(1)


def load_ultralytics_model(path):
    from ultralytics import YOLO  # after masthead_detector.yolo, which keeps it offline

    return YOLO(path, task="detect")


def save_checkpoint(path, name, **changes):
    """Sets statistics and biases so that the outputs depend on the image, and some scores are high."""
    torch.manual_seed(0)
    model = Yolo(read_architecture(name, len(NAMES)) | changes).detection
    head = model.model[-1]
    head.export = head.dynamic = False
    head.dfl._forward_hooks.clear()  # a user's checkpoint has no hooks
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum, module.weight.data[:], module.bias.data[:] = 1.0, 0.5, 1.0
    for branch in (*head.cv3, *getattr(head, "one2one_cv3", ())):
        weight = branch[-1].weight.data
        weight -= weight.mean(dim=1, keepdim=True)
        weight *= 3
        branch[-1].bias.data[:] = -1.5
    for branch in (*head.cv2, *getattr(head, "one2one_cv2", ())):
        branch[-1].bias.data[:] = 1.0
        branch[-1].weight.data *= 0.2
    with torch.no_grad():
        padded = cv2.copyMakeBorder(IMAGE[::2, ::2], 19, 19, 0, 0, cv2.BORDER_CONSTANT, value=(114,) * 3)
        model(torch.cat([torch.tensor(padded).permute(2, 0, 1)[None] / 255, torch.rand(3, 3, 128, 160)]))
    model.names = NAMES
    torch.save({"model": model.eval().half(), "train_args": {"imgsz": 160, "task": "detect"}}, path)
    return path


@pytest.fixture(scope="module")
def dual_head_checkpoint(tmp_path_factory):
    return save_checkpoint(tmp_path_factory.mktemp("pt") / "own.pt", "yolo26n.yaml", end2end=True)


def run_detector(model_directory, merge_iou=0.45, **runtime):
    settings = DetectorSettings(model=model_directory, min_score=0.4, merge_iou=merge_iou)
    return detect_still(Detector(settings, RuntimeSettings(device="cpu", **runtime)), IMAGE)


def assert_detections_match(actual, source):
    as_stored = FrameBuffer.from_rgb(IMAGE).rgb
    reference = (
        load_ultralytics_model(source)
        .predict(as_stored[..., ::-1].copy(), conf=0.4, iou=0.45, verbose=False)[0]
        .boxes
    )
    corners = reference.xyxy.numpy()
    expected = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
    is_inside = (corners[:, :2] > 0).all(axis=1) & (corners[:, 2:] < (320, 180)).all(axis=1)
    assert is_inside.sum() >= 3
    overlaps = boxes.compute_iou(expected, boxes.to_array(detection.box for detection in actual))
    for index in np.flatnonzero(is_inside):
        label, score = NAMES[int(reference.cls[index])], pytest.approx(float(reference.conf[index]), abs=1e-3)
        same_box = [
            detection for detection, overlap in zip(actual, overlaps[index], strict=True) if overlap > 0.99
        ]
        assert (label, score) in [(detection.label, detection.score) for detection in same_box]
    assert len(actual) <= len(reference)


def test_checkpoint_runs_at_training_size_on_both_runtimes_without_pickle(dual_head_checkpoint, tmp_path):
    copy = shutil.copy(dual_head_checkpoint, tmp_path / "copy.pt")
    model = import_model(copy, tmp_path / "model")
    copy.unlink()
    assert (model.card.classes, model.card.architecture["input_px"]) == (["kayak", "person"], 160)
    assert {path.suffix for path in model.path.iterdir()} == {".json", ".onnx", ".safetensors"}
    assert_detections_match(run_detector(model.path), dual_head_checkpoint)
    assert_detections_match(run_detector(model.path, cpu_engine="torch"), dual_head_checkpoint)


@pytest.mark.parametrize(("nms", "layout"), [(None, "anchors"), (False, "end-to-end")])
def test_onnx_export_matches_ultralytics_predictions(dual_head_checkpoint, tmp_path, nms, layout):
    exported = load_ultralytics_model(dual_head_checkpoint).export(
        format="onnx", imgsz=(128, 160), nms=nms, simplify=False
    )
    model = import_model(dual_head_checkpoint.with_suffix(".onnx"), tmp_path / "model")
    assert model.card.architecture["export"]["layout"] == layout
    assert_detections_match(run_detector(model.path, merge_iou=0.45 if nms is None else 1.0), exported)


def write_constant_onnx(path, output, size=(1, 3, 64, 64), **metadata):
    graph = helper.make_graph(
        [helper.make_node("Constant", [], ["out"], value=numpy_helper.from_array(output.astype(np.float32)))],
        "constant",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, size)],
        [helper.make_tensor_value_info("out", TensorProto.FLOAT, output.shape)],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def test_objectness_layout_uses_class_and_size_options(tmp_path):
    output = np.zeros((1, 252, 7))
    output[0, 5] = (32, 32, 8, 4, 0.9, 0.1, 0.8)
    file = write_constant_onnx(tmp_path / "v5.onnx", output, ("batch", 3, "height", "width"))
    with pytest.raises(MastheadError, match="--input-size"):
        import_model(file, tmp_path / "model", ["a", "b"])
    with pytest.raises(MastheadError, match="--class"):
        import_model(file, tmp_path / "model", input_px=64)
    (detection,) = run_detector(import_model(file, tmp_path / "model", ["a", "b"], 64).path)
    assert (detection.label, detection.score) == ("b", pytest.approx(0.72))
    np.testing.assert_allclose(boxes.to_array([detection.box]), [[140, 80, 40, 20]])


@pytest.mark.parametrize(
    ("shape", "metadata", "message"),
    [
        ((1, 1000), {}, "not those of a YOLO"),
        ((1, 38, 84), {"task": "segment"}, "not a YOLO box detector"),
        ((1, 6, 84), {"names": "{0: 'one'}"}, "classes is 2, but 1"),
        ((1, 6, 84), {"names": "{0: "}, "cannot read `names`"),
    ],
)
def test_unsupported_network_is_rejected_and_creates_no_directory(tmp_path, shape, metadata, message):
    with pytest.raises(MastheadError, match=message):
        import_model(
            write_constant_onnx(tmp_path / "other.onnx", np.zeros(shape), **metadata), tmp_path / "model"
        )
    assert not (tmp_path / "model").exists()


def test_corrupt_file_unsafe_pickle_and_non_empty_directory_are_rejected(dual_head_checkpoint, tmp_path):
    (tmp_path / "cut.pt").write_bytes(dual_head_checkpoint.read_bytes()[:9000])
    (tmp_path / "text.onnx").write_text("not a model")
    torch.save(
        {"model": torch.load(dual_head_checkpoint, weights_only=False)["model"], "own": Namespace()},
        tmp_path / "foreign.pt",
    )
    for name, message in (
        ("cut.pt", "corrupt"),
        ("foreign.pt", "safe loader"),
        ("text.onnx", "cannot be loaded"),
    ):
        with pytest.raises(MastheadError, match=message):
            import_model(tmp_path / name, tmp_path / "model")
    with pytest.raises(MastheadError, match="already exists"):
        import_model(dual_head_checkpoint, tmp_path)
