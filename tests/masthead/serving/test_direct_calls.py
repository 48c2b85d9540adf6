"""Direct gRPC calls that run stages on the caller's images."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from masthead.client import ClusterError
from masthead.pipeline import Pipeline
from masthead.settings import Settings
from masthead_shared.errors import MastheadError
from masthead_shared.farpoint import Farpoint
from masthead_shared.geometry import boxes
from masthead_shared.v1.evaluation_service_pb2 import JudgedStill, LabelledObject
from masthead_shared.v1.geometry_pb2 import Box
from masthead_shared.v1.search_pb2 import Detection, Encodings, Region, Tiles
from masthead_shared.v1.tracks_pb2 import EVIDENCE_DETECTED, EVIDENCE_MOTION, EVIDENCE_STILLNESS
from tests.support.flights import get_short_flight
from tests.support.grpc_errors import expect_status
from tests.support.grpc_server import run_server


@pytest.fixture(scope="module")
def client():
    with (
        run_server(max_picture_megapixels=1, max_request_megabytes=2, max_points=5000) as rpc,
        rpc.create_client() as connected_client,
    ):
        yield connected_client


@pytest.fixture(scope="module")
def rgb():
    return get_short_flight()[1][0]


def encode_png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def get_truth_boxes(index):
    return [tuple(truth.box) for truth in get_short_flight()[0].truth(index)]


def test_detect_matches_scan_for_a_file_and_for_pixels(client, rgb, tmp_path):
    path = tmp_path / "sea.png"
    path.write_bytes(encode_png(rgb))
    (scanned,) = Pipeline(Settings()).scan_images([path])
    assert scanned.segment.regions
    assert scanned.segment.detections
    for image in path, rgb:
        response = client.detect(image)
        assert response.detections == scanned.segment.detections
        assert response.regions == scanned.segment.regions
    assert set(response.versions) == {"tiler", "encoder", "scorer", "detector"}


def test_calling_each_stage_in_turn_equals_one_call_to_the_last(client, rgb):
    tiles = client.tile(rgb).tiles
    encoded = client.encode(rgb, tiles)
    scored = client.score(rgb, tiles, encoded.encodings)
    assert (set(encoded.versions), set(scored.versions)) == ({"encoder"}, {"scorer"})
    assert encoded.encodings == client.encode(rgb).encodings
    assert scored.regions == client.score(rgb).regions
    assert client.detect(rgb, scored.regions).detections == client.detect(rgb).detections
    assert set(client.detect(rgb, skip_search=True).versions) == {"detector"}


def test_standalone_scorer_loads_earlier_stages_without_serving_them(client, rgb):
    with run_server(["scorer"], loaded_stages={}) as rpc, rpc.create_client() as scorer_client:
        assert scorer_client.score(rgb).regions == client.score(rgb).regions
        with expect_status("UNIMPLEMENTED", "does not serve"):
            scorer_client.tile(rgb)


def test_assist_tracks_through_frames_without_detections(client):
    _, images = get_short_flight()
    with client.follow() as follower:
        for index in range(40):
            detections = get_truth_boxes(index) if index < 4 else []
            step = follower.step(images[index], index / 30, detections)
            evidence = {path.points[0].evidence for path in step.tracklets}
            assert (EVIDENCE_DETECTED in evidence) == bool(detections)
    assert evidence & {EVIDENCE_STILLNESS, EVIDENCE_MOTION}
    tracked_boxes = boxes.to_array(path.points[0].box for path in step.tracklets)
    assert (step.frame, [path.id for path in step.tracklets]) == (39, [1, 2])
    assert (boxes.compute_iou(np.array(get_truth_boxes(39)), tracked_boxes).max(axis=1) > 0.3).all()


@pytest.mark.parametrize(
    ("time_s", "rows", "detections", "expected_message"),
    [
        (0, 360, [], "time_s"),
        (float("nan"), 360, [], "time_s"),
        (1, 200, [], "another size"),
        (1, 360, [(5, 5, 0, 9)], "box is empty"),
        (1, 360, [(float("nan"), 5, 9, 9)], "out of range"),
    ],
)
def test_assist_rejects_an_invalid_next_frame(client, rgb, time_s, rows, detections, expected_message):
    with client.follow() as follower:
        follower.step(rgb, 0)
        with expect_status("INVALID_ARGUMENT", expected_message):
            follower.step(rgb[:rows], time_s, detections)


def test_active_search_matches_local_farpoint(client):
    random = np.random.default_rng(0)
    points = np.vstack([random.normal(0, 1, (50, 3)), random.normal(20, 1, (3, 3))])
    local = Farpoint(points)
    with client.search(points) as remote:
        with pytest.raises(MastheadError, match="no labels"):
            remote.classify(points)
        for _ in range(4):
            index = remote.next_query()
            assert index == local.next_query()
            for search in local, remote:
                search.label(index, "odd" if index >= 50 else "water")
        with pytest.raises(MastheadError, match="no point 99"):
            remote.label(99, "odd")
        assert remote.clusters() == {"odd": [50, 51, 52], "water": list(range(50))}
        assert remote.classify([[19, 21, 20], [0, 1, 0]]) == ["odd", "water"]


def test_active_search_ends_when_every_point_is_labelled(client):
    with client.search([[1.0]]) as search:
        search.label(search.next_query(), "only")
        assert search.next_query() is None


def test_active_search_of_an_image_queries_an_object_early(client, rgb):
    with client.search_picture(rgb) as search:
        tiles = search.tiles
        squares = np.array([tiles.x, tiles.y, tiles.size_px, tiles.size_px], float).T
        on_object = boxes.compute_intersection_areas(squares, np.array(get_truth_boxes(0))).any(axis=1)
        for _ in range(8):
            index = search.next_query()
            search.label(index, "object" if on_object[index] else "water")
        clusters, classes = search.clusters(), search.classify_picture(rgb)
    assert on_object[clusters["object"]].any()
    assert [classes.labels[index] for index in clusters["object"]] == ["object"] * len(clusters["object"])


@pytest.mark.parametrize("points", [[[float("inf")]], [[1e30]], np.zeros((5001, 1)), np.zeros((0, 2))])
def test_unusable_points_start_no_search(client, points):
    with pytest.raises(MastheadError, match=r"features|rows"):
        client.search(points)


@pytest.mark.parametrize(
    ("image", "code", "expected_message"),
    [
        (b"", "INVALID_ARGUMENT", "not an image"),
        (encode_png(np.zeros((64, 64, 3), np.uint8))[:60], "INVALID_ARGUMENT", "damaged"),
        (encode_png(np.zeros((1100, 1000), np.uint8)), "INVALID_ARGUMENT", "over the limit of 1 megapixels"),
        (np.zeros((8, 8, 3), np.uint8), "INVALID_ARGUMENT", "too small"),
        (np.zeros((900, 900, 3), np.uint8), "RESOURCE_EXHAUSTED", "larger than max"),
    ],
    ids=["empty", "truncated", "small-file-large-image", "tiny", "large-message"],
)
def test_invalid_image_is_rejected_with_the_cause(client, image, code, expected_message):
    with expect_status(code, expected_message):
        client.detect(image)


def test_tiles_must_be_complete_and_match_the_encodings(client, rgb):
    tiles = client.tile(rgb).tiles
    with expect_status("INVALID_ARGUMENT", "Set all fields"):
        client.score(rgb, Tiles(x=tiles.x, y=tiles.y, size_px=tiles.size_px, gate_score=tiles.gate_score))
    with expect_status("INVALID_ARGUMENT", "do not match"):
        client.score(rgb, tiles, Encodings(latent_size=4))
    with expect_status("INVALID_ARGUMENT", "without tiles"):
        client.score(rgb, None, Encodings())


@given(
    st.lists(st.tuples(st.integers(-20, 90), st.integers(-20, 90), st.integers(3, 70)), max_size=5),
    st.sampled_from([0, 0, 0, 1]),
)
def test_callers_tiles_are_scored_or_refused_and_never_fail_the_service(client, rgb, squares, water_count):
    x, y, size_px = zip(*squares, strict=True) if squares else ([], [], [])
    try:
        regions = client.score(
            rgb[:96, :96], Tiles(x=x, y=y, size_px=size_px, water_count=water_count)
        ).regions
    except ClusterError as error:
        assert error.code.name == "INVALID_ARGUMENT"
    else:
        assert len(regions) <= len(squares)
        assert np.isfinite([region.score for region in regions]).all()


@given(
    st.lists(
        st.tuples(*[st.floats(-200, 900, width=32)] * 2, *[st.floats(0.125, 900, width=32)] * 2), max_size=3
    )
)
def test_supplied_boxes_may_be_outside_the_image(client, rgb, detections):
    image = rgb[:128, :160]
    with client.follow() as follower:
        for index in range(3):
            assert len(
                follower.step(image, index / 10, detections if index < 2 else []).tracklets
            ) <= 2 * len(detections)


def test_regions_outside_the_image_are_returned_unchanged(client, rgb):
    regions = [
        Region(box=Box(x=x, y=-500, width=side, height=side), score=20) for x, side in [(5000, 9), (0, 9e4)]
    ]
    assert client.detect(rgb[:128, :160], regions).regions == regions


def test_submitted_tracks_are_scored(client):
    truth = "".join(f"{frame},1,10,10,20,20,1,1\n" for frame in range(1, 11)).encode()
    swapped = "".join(f"{frame},{1 + frame // 6},10,10,20,20\n" for frame in range(1, 11)).encode()
    scores = client.score_tracks(truth, swapped + b"1,7,90,90,5,5\n", class_names=["swimmer"], analysed_s=30)
    assert (scores.identity.id_switches, scores.identity.recall) == (1, 1)
    assert (scores.false_tracks, scores.false_tracks_a_minute) == ([7], 2)
    assert (scores.objects[0].label, scores.objects[0].tracks) == ("swimmer", [1, 2])
    assert not scores.HasField("objects_alerted")
    with expect_status("INVALID_ARGUMENT", "line 1"):
        client.score_tracks(truth, b"frame,id\n")


def test_submitted_images_are_scored(client):
    box, distant_box = Box(x=40, y=40, width=20, height=20), Box(x=200, y=200, width=20, height=20)
    image_result = JudgedStill(
        name="one",
        width=640,
        height=360,
        objects=[LabelledObject(label="boat", box=box)],
        detections=[
            Detection(box=box, label="boat", score=0.9),
            Detection(box=distant_box, label="boat", score=0.8),
        ],
        anomalies=[Region(box=distant_box, score=9), Region(box=box, score=8)],
    )
    scores = client.score_stills([image_result])
    boats = scores.detections.classes["boat"]
    assert (boats.ap50, boats.precision, boats.recall) == (pytest.approx(1), 0.5, 1)
    assert (scores.anomalies.objects[0].queries, scores.anomalies.found_first) == (2, 0)
