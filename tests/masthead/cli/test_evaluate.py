"""`masthead evaluate`, on simulated video and images."""

import json
import shutil

import numpy as np
import pytest
from lxml import etree
from PIL import Image
from playwright.sync_api import sync_playwright
from typer.testing import CliRunner

from masthead.cli.main import app
from masthead.evaluation.ablations import GATE_ALONE, list_track_ablations
from masthead.settings import Settings
from masthead_loadtest.simulator.recording import write_flight
from masthead_loadtest.simulator.training_images import write_training_images
from masthead_shared.errors import MastheadError
from tests.support.flights import get_short_flight

MARKUP = "<img src=x onerror=document.title='changed'>$\\frac{$[bold]"


def invoke_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def run_evaluation(*arguments):
    return json.loads(invoke_cli("evaluate", *arguments, "--json").stdout)


@pytest.fixture(scope="module")
def sequence_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("flight")
    write_flight(get_short_flight()[0], directory)
    return directory


@pytest.fixture(scope="module")
def run_directory(sequence_directory, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("run")
    invoke_cli("run", sequence_directory / "flight.mp4", "--out", output_directory, "--no-video")
    return output_directory / "flight"


@pytest.fixture(scope="module")
def image_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("stills")
    write_training_images(directory, 3, seed=5)
    return directory


@pytest.fixture
def partial_scan(tmp_path):
    """COCO labels for two images that do not exist, and a scan of only the first."""
    labels = {
        "images": [{"id": 1, "file_name": "a.jpg"}, {"id": 2, "file_name": "b.jpg"}],
        "categories": [{"id": 1, "name": MARKUP}],
        "annotations": [{"image_id": image, "category_id": 1, "bbox": [5, 5, 20, 20]} for image in (1, 2)],
    }
    image = {
        "file": "a.jpg",
        "anomalies": [{"box": [5, 5, 20, 20], "peak": [9, 9], "score": 9}],
        "detections": [{"box": [5, 5, 20, 20], "label": "swimmer", "score": 0.9}],
    }
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    (tmp_path / "scan.json").write_text(json.dumps({"images": [image]}))
    return tmp_path / "labels.json", tmp_path / "scan.json"


def test_saved_run_mot_file_and_new_run_score_equally(sequence_directory, run_directory):
    documents = [
        run_evaluation("tracks", sequence_directory, *result)
        for result in ([], [run_directory.parent], [run_directory / "mot.txt"])
    ]
    fresh, saved, from_mot = (document["variants"][0]["tracks"] for document in documents)
    assert fresh["objects_found"] == 2
    assert (documents[1]["simulated"], documents[1]["format_version"]) == (True, 1)
    assert saved["identity"] == from_mot["identity"] == pytest.approx(fresh["identity"], abs=0.005)
    assert saved["evidence"] == fresh["evidence"]
    assert saved["median_first_alert_s"] == pytest.approx(fresh["median_first_alert_s"], abs=0.002)
    assert (from_mot["objects_alerted"], from_mot["evidence"]) == (None, {})


def test_each_tracking_ablation_disables_its_component(sequence_directory, tmp_path):
    rows = (sequence_directory / "gt/gt.txt").read_text().splitlines()
    (tmp_path / "det.txt").write_text("\n".join(rows[: len(rows) // 2]))
    variants = run_evaluation("tracks", sequence_directory, "--detections", tmp_path / "det.txt", "--ablate")[
        "variants"
    ]
    positions = {
        variant["name"]: {kind: score["positions"] for kind, score in variant["tracks"]["evidence"].items()}
        for variant in variants
    }
    assert positions["whole pipeline"]["stillness"] > 0
    assert positions["without stillness"]["stillness"] == positions["without motion"]["motion"] == 0
    assert positions["without assistance"]["stillness"] == positions["without assistance"]["motion"] == 0


def test_ablations_give_distinct_valid_settings():
    ablations = list_track_ablations(Settings(), include_search=True)
    assert len({ablation.apply(Settings()).model_dump_json() for ablation in ablations}) == 12


def test_gate_only_ablation_zeroes_other_weights():
    scorer = GATE_ALONE.apply(Settings()).scorer
    assert [name for name, value in scorer if name.endswith("_weight") and value] == ["gate_weight"]


def test_saved_scan_and_new_scan_score_equally(image_directory, tmp_path):
    invoke_cli("scan", image_directory, "--out", tmp_path)
    saved = run_evaluation("scan", image_directory, tmp_path)["variants"][0]
    fresh, *ablated = run_evaluation("scan", image_directory, "--ablate")["variants"]
    for key in "queries", "efficiency":
        first, second = (
            [item[key] for item in variant["anomalies"]["objects"]] for variant in (saved, fresh)
        )
        assert first == second
    assert saved["detections"]["overall"]["ap50"] == pytest.approx(fresh["detections"]["overall"]["ap50"])
    assert fresh["anomalies"]["found"] > 0
    assert (ablated[-1]["name"], ablated[-1]["anomalies"]["found"]) == ("without the anomaly search", 0)


def test_all_tile_methods_rank_red_squares_first(tmp_path):
    water = np.random.default_rng(0).normal((30, 80, 90), 3, (160, 160, 3)).astype(np.uint8)
    water[40:56, 40:56] = water[104:120, 104:120] = (255, 40, 0)
    (tmp_path / "images").mkdir()
    (tmp_path / "labels").mkdir()
    Image.fromarray(water).save(tmp_path / "images/a.png")
    (tmp_path / "data.yaml").write_text("names: [buoy]")
    (tmp_path / "labels/a.txt").write_text("0 0.3 0.3 0.1 0.1\n0 .65 .65 .75 .65 .75 .75 .65 .75\n")
    variants = run_evaluation("tiles", tmp_path, "--out", tmp_path / "out")["variants"]
    assert [variant["anomalies"]["found_first"] for variant in variants] == [2] * 5
    first = variants[0]["anomalies"]["objects"][0]
    assert (first["label"], first["positive_tiles"]) == ("float", 9)
    assert first["random_queries"] == pytest.approx((19 * 19 - 18) / 10 + 1)


def test_unscanned_image_counts_as_missed_and_is_reported(partial_scan):
    result = invoke_cli("evaluate", "scan", *partial_scan, "--class", f"{MARKUP}=swimmer", "--json")
    assert json.loads(result.stdout)["variants"][0]["detections"]["overall"]["recall"] == 0.5
    assert result.exit_code == 3
    assert "b.jpg" in result.stderr


def test_disjoint_class_names_give_hint(partial_scan):
    assert "--class" in invoke_cli("evaluate", "scan", *partial_scan).stderr


def test_report_renders_plots_escapes_text_and_makes_no_requests(partial_scan, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("no chromium on PATH")
    assert "[bold]" in invoke_cli("evaluate", "scan", *partial_scan, "--out", tmp_path / "out").stdout
    url, requests = (tmp_path / "out/report.html").as_uri(), set()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 768, "height": 1024})
        page.on("request", lambda request: requests.add(request.url))
        page.goto(url)
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4
        assert page.evaluate("document.documentElement.scrollWidth") <= 768
        assert "onerror=document.title" in page.locator("main").inner_text()
        assert page.title().startswith("PARTIAL")
    assert {url for url in requests if not url.startswith("data:")} == {url}


@pytest.mark.parametrize(
    ("flags", "message"), [([], "already (holds|contains)"), (["--overwrite"], "is an input")]
)
def test_scored_run_is_never_overwritten(sequence_directory, run_directory, flags, message):
    before = (run_directory / "report.html").read_bytes()
    with pytest.raises(MastheadError, match=message):
        invoke_cli("evaluate", "tracks", sequence_directory, run_directory, "--out", run_directory, *flags)
    assert (run_directory / "report.html").read_bytes() == before


def test_invalid_input_gives_one_line_error(sequence_directory, run_directory, partial_scan, tmp_path):
    (tmp_path / "long.txt").write_text("500,1,0,0,5,5\n")
    (tmp_path / "gt.txt").write_text("1,1,0,0,5,5\n")
    (tmp_path / "other.json").write_text('{"images": [{"file": "z.jpg", "anomalies": [], "detections": []}]}')
    arguments_by_message = {
        "No such file": ["tracks", sequence_directory, tmp_path / "absent.txt"],
        "has 500 frames": ["tracks", sequence_directory, tmp_path / "long.txt"],
        "contains no runs": ["tracks", sequence_directory, tmp_path],
        "contains no gt": ["tracks", run_directory],
        "--source": ["tracks", tmp_path / "gt.txt"],
        "--ablate runs the pipeline": ["tracks", sequence_directory, run_directory, "--ablate"],
        "NAME=CLASS": ["scan", *partial_scan, "--class", "boat"],
        "not a scan.json": ["scan", partial_scan[0], partial_scan[0]],
        "none of the labeled": ["scan", partial_scan[0], tmp_path / "other.json"],
    }
    for message, arguments in arguments_by_message.items():
        with pytest.raises(MastheadError, match=message) as raised:
            invoke_cli("evaluate", *arguments)
        assert "\n" not in str(raised.value)


def test_crowd_is_not_missed_and_detections_of_its_class_inside_it_are_not_false(tmp_path):
    boxes = [([0, 0, 20, 20], 0), ([100, 0, 200, 200], 1)]
    labels = {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "categories": [{"id": 1, "name": "swimmer"}],
        "annotations": [
            {"image_id": 1, "category_id": 1, "bbox": box, "iscrowd": flag} for box, flag in boxes
        ],
    }
    results = [
        ("swimmer", 110, 0.9),
        ("swimmer", 150, 0.9),
        ("swimmer", 500, 0.8),
        ("swimmer", 0, 0.7),
        ("boat", 200, 0.9),
    ]
    detections = [{"box": [x, 0, 20, 20], "label": label, "score": score} for label, x, score in results]
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    (tmp_path / "scan.json").write_text(
        json.dumps({"images": [{"file": "a.jpg", "anomalies": [], "detections": detections}]})
    )
    (variant,) = run_evaluation("scan", tmp_path / "labels.json", tmp_path / "scan.json")["variants"]
    swimmer, boat = (variant["detections"]["classes"][name] for name in ("swimmer", "boat"))
    assert (swimmer["objects"], swimmer["recall"], swimmer["false_positives"]) == (1, 1, 1)
    assert (swimmer["ap50"], boat["false_positives"]) == (pytest.approx(0.5), 1)
    assert len(variant["anomalies"]["objects"]) == 1


def test_detections_count_from_the_score_of_the_scans_report(partial_scan, tmp_path):
    (tmp_path / "summary.json").write_text('{"firm_score": 0.25}')
    for flags, expected in ([], 0.25), (["--min-score", 0.45], 0.45):
        assert (
            run_evaluation("scan", *partial_scan, *flags)["variants"][0]["detections"]["min_score"]
            == expected
        )


def test_report_shows_gaps_and_defines_every_score(sequence_directory, run_directory, tmp_path):
    run = shutil.copytree(run_directory, tmp_path / "run")
    gap = {"start_s": 1, "end_s": 2.5, "frames": 45, "cause": "damaged", "detail": "zeroed bytes"}
    summary = json.loads((run / "summary.json").read_text())
    (run / "summary.json").write_text(json.dumps(summary | {"gaps": [gap]}))
    result = invoke_cli("evaluate", "tracks", sequence_directory, run, "--out", tmp_path / "out")
    assert "1.5 s in 1 gap" in result.stdout
    page = etree.parse(tmp_path / "out/report.html", etree.HTMLParser())
    assert "zeroed bytes" in page.xpath("string(//*[@id='gaps'])")
    for section in page.xpath("//section[.//thead]"):
        columns = section.xpath(".//th/text()")[1:]
        assert section.xpath(".//dt/text()") == [f"{column}:" for column in columns]
    assert len(page.xpath("//figure")) == len(page.xpath("//figure/p[string-length() > 40]")) == 2
