import csv
import json

import av
import cv2
import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from masthead_loadtest.cli.simulate import simulate
from masthead_loadtest.simulator.flight import Flight
from masthead_loadtest.simulator.recording import read_scenario, write_flight
from masthead_loadtest.simulator.scenario import Scenario, Target
from masthead_loadtest.simulator.training_images import render_training_image
from masthead_shared.datasets.labels import read_labels
from masthead_shared.errors import MastheadError

SMALL_FLIGHT_OPTIONS = ("--width", 128, "--height", 96, "--duration", 0.1)


def run_simulate(*arguments):
    app = typer.Typer()
    app.command()(simulate)
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False).output


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    flight = Flight(Scenario(width=640, height=360, fps=29.97, duration_s=3, bit_rate_mbit_s=1))
    directory = tmp_path_factory.mktemp("a flight: 100% é")
    write_flight(flight, directory)
    return flight, directory


def test_video_is_marked_high_profile_h264_at_the_set_rates(recording):
    with av.open(recording[1] / "flight.mp4") as container:
        video = container.streams.video[0]
        assert container.metadata["comment"] == "Simulated by masthead simulate"
        assert (video.cctx.codec.name, video.cctx.profile, video.frames) == ("h264", "High", 90)
        assert float(video.average_rate) == pytest.approx(29.97)
        assert video.cctx.bit_rate == pytest.approx(1e6, rel=0.2)


def test_video_frames_have_correct_timestamps_and_colors(recording):
    flight, directory = recording
    with av.open(directory / "flight.mp4") as container:
        frames = list(container.decode(video=0))
    for index in (0, 41, 88):
        decoded = frames[index].to_ndarray(format="rgb24")
        assert frames[index].time == pytest.approx(index / 29.97)
        assert cv2.PSNR(decoded, flight.picture(index)) > max(
            30, cv2.PSNR(decoded, flight.picture(index + 1))
        )


def test_ground_truth_counts_frames_from_one(recording):
    flight, directory = recording
    table = np.loadtxt(directory / "gt/gt.txt", delimiter=",")
    labels = (directory / "gt/labels.txt").read_text().split()
    assert (table[0, 0], table[-1, 0]) == (1, 90)
    for row, truth in zip(table[table[:, 0] == 42], flight.truth(41), strict=True):
        assert (row[1], labels[int(row[7]) - 1]) == (truth.target_id, truth.label)
        assert row[2:6] == pytest.approx(truth.box, abs=0.01)


def test_telemetry_and_positions_cover_every_frame(recording):
    flight, directory = recording
    camera = list(csv.DictReader((directory / "flight.csv").read_text().splitlines()))
    positions = list(csv.DictReader((directory / "gt/positions.csv").read_text().splitlines()))
    assert (len(camera), len(positions)) == (90, 90 * 9)
    written = {name: float(value) for name, value in camera[89].items()}
    assert written == pytest.approx(vars(flight.telemetry(89)), abs=1e-8)
    assert float(positions[-1]["longitude"]) == pytest.approx(flight.positions(89)[-1].longitude, abs=1e-8)


def test_saved_scenario_reproduces_identical_files(tmp_path):
    run_simulate("--out", tmp_path / "first", *SMALL_FLIGHT_OPTIONS, "--seed", 5, "--weaving", 2)
    run_simulate("--out", tmp_path / "second", "--scenario", tmp_path / "first/scenario.json")
    assert read_files(tmp_path / "first") == read_files(tmp_path / "second")
    assert read_scenario(tmp_path / "second/scenario.json").weaving == 2


def test_replacing_files_requires_overwrite_and_keeps_unrelated_files(tmp_path):
    run_simulate("--out", tmp_path, *SMALL_FLIGHT_OPTIONS)
    (tmp_path / "notes.txt").write_text("mine")
    before = read_files(tmp_path)
    with pytest.raises(MastheadError, match="--overwrite"):
        run_simulate("--out", tmp_path, *SMALL_FLIGHT_OPTIONS, "--seed", 1)
    assert read_files(tmp_path) == before
    run_simulate("--out", tmp_path, *SMALL_FLIGHT_OPTIONS, "--seed", 1, "--overwrite")
    assert read_scenario(tmp_path / "scenario.json").seed == 1
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_interrupted_write_keeps_existing_files(tmp_path):
    def raise_interrupt():
        raise KeyboardInterrupt

    run_simulate("--out", tmp_path, *SMALL_FLIGHT_OPTIONS)
    before = read_files(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        write_flight(
            Flight(Scenario(width=128, height=96)), tmp_path, overwrite=True, on_frame=raise_interrupt
        )
    assert read_files(tmp_path) == before


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("--width", 641), "width"),
        (("--height", 100_000), "height"),
        (("--fps", "nan"), "fps"),
        (("--camera", "orbit"), "look-away"),
        (("--stills", 2, "--glint", 1), "--stills"),
        (("--scenario", "absent.json"), "absent.json"),
        (("--cutouts", "absent"), "absent"),
    ],
)
def test_invalid_option_raises_one_line_error_and_writes_nothing(tmp_path, arguments, expected):
    with pytest.raises(MastheadError, match=expected) as exception_info:
        run_simulate("--out", tmp_path / "out", *arguments)
    assert "\n" not in str(exception_info.value)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{", "JSON"),
        ('{"format_version": 2}', "format_version"),
        ('{"swimers": 2}', "swimers"),
        ('{"height_m": 0.1}', "height_m"),
        ('{"targets": [{"kind": "boat", "variant": "crawl"}]}', "jet-ski"),
        ('{"targets": [{"kind": "boat", "appears_s": 2, "sinks_s": 1}]}', "sinks_s"),
    ],
)
def test_invalid_scenario_error_names_file_and_cause(tmp_path, text, expected):
    (tmp_path / "plan.json").write_text(text)
    with pytest.raises(MastheadError, match=expected) as exception_info:
        read_scenario(tmp_path / "plan.json")
    assert "plan.json" in str(exception_info.value)


def test_output_path_that_is_a_file_is_rejected(tmp_path):
    (tmp_path / "out").write_text("mine")
    with pytest.raises(MastheadError, match="Cannot write"):
        run_simulate("--out", tmp_path / "out", *SMALL_FLIGHT_OPTIONS)


def test_training_images_form_coco_dataset_of_trained_kinds_with_some_empty(tmp_path):
    run_simulate("--out", tmp_path, "--stills", 12, "--width", 400, "--height", 300)
    frames = read_labels(tmp_path)
    objects = [labeled_object for frame in frames for labeled_object in frame.objects]
    assert [frame.load_image().shape for frame in frames] == [(300, 400, 3)] * 12
    assert {labeled_object.label for labeled_object in objects} == {"swimmer", "boat", "float"}
    assert not all(frame.objects for frame in frames)
    for x, y, width, height in (labeled_object.box for labeled_object in objects):
        assert 0 <= x < x + width <= 400.2 and 0 <= y < y + height <= 300.2


def test_training_images_of_bundled_detector_are_unchanged():
    """A change here means that the bundled weights can no longer be reproduced: retrain them with it."""
    image, truths = render_training_image(seed=0, image_id=2, width=640, height=640)
    assert len(truths) == 21
    assert truths[0].box == pytest.approx((467.55, 201.47, 45.07, 34.25), abs=0.5)
    assert image.mean(axis=(0, 1)) == pytest.approx((59.46, 97.17, 77.65), abs=0.1)
    assert image.std(axis=(0, 1)) == pytest.approx((27.68, 23.08, 21.1), abs=0.1)


def write_labeled_frame(directory, label):
    """Write brown water with one magenta rectangle, colors that the simulator never draws."""
    image = np.random.default_rng(0).normal((120, 80, 40), 3, (600, 800, 3)).astype(np.uint8)
    image[20:60, 30:46] = (250, 0, 250)
    cv2.imwrite(str(directory / "frame.png"), image[..., ::-1])
    coco = {
        "categories": [{"id": 1, "name": label}],
        "images": [{"id": 1, "file_name": "frame.png"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [30, 20, 16, 40]}],
    }
    (directory / "annotations.json").write_text(json.dumps(coco))
    return directory


def test_cutouts_are_rendered_on_their_source_water(tmp_path):
    swimmer = Target(kind="swimmer", east_m=4, course_deg=90)
    source = write_labeled_frame(tmp_path, "swimmer")
    flight = Flight(Scenario(width=640, height=360, glint=0, cutouts=source, targets=(swimmer,)))
    image, (truth,) = flight.picture(20), flight.truth(20)
    assert np.median(image, axis=(0, 1)) == pytest.approx((120, 80, 40), abs=4)
    rectangle_mask = cv2.inRange(image, (185, 0, 145), (255, 40, 255))
    assert cv2.boundingRect(rectangle_mask) == pytest.approx(truth.box, abs=2.5)
    assert truth.box[2] > 1.8 * truth.box[3]


def test_command_lists_kinds_that_have_cutouts(tmp_path):
    output = run_simulate(
        "--out", tmp_path / "out", *SMALL_FLIGHT_OPTIONS, "--cutouts", write_labeled_frame(tmp_path, "jetski")
    )
    assert "Real cut-outs: boat. Other kinds are drawn." in output


def test_cutout_source_without_known_labels_is_rejected(tmp_path):
    with pytest.raises(MastheadError, match="no object can be cut out"):
        Flight(Scenario(cutouts=write_labeled_frame(tmp_path, "shark")))


def test_real_sequence_gives_swimmers_on_green_water(data):
    flight = Flight(Scenario(width=640, height=360, cutouts=data / "seadronessee/swimmers"))
    red, green, blue = np.median(flight.picture(0), axis=(0, 1))
    assert "swimmer" in flight.cutout_library.kinds
    assert green > max(red, blue) + 10
