"""The tiler, the encoder and the scorer together."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from masthead_scorer import settings as scorer_settings
from masthead_scorer.settings import ScorerSettings
from masthead_scorer.stage import Scorer
from masthead_shared.geometry import boxes
from masthead_tiler import settings as tiler_settings
from masthead_tiler.settings import TilerSettings
from masthead_tiler.stage import Tiler
from tests.support.synthetic_water import (
    ORANGE,
    WETSUIT,
    WHITE,
    add_glint,
    compute_best_ious,
    create_stages,
    create_water_image,
    draw_ellipse,
    filter_by_score,
    find_regions,
    get_encoder,
    run_stages,
)

WEIGHTS = [name for name in ScorerSettings.model_fields if name.endswith("_weight")]


@pytest.mark.parametrize(("width", "height"), [(320, 240), (1280, 720), (3840, 2160)])
def test_score_scale_is_independent_of_frame_size(width, height):
    rgb = create_water_image(width, height)
    draw_ellipse(rgb, 200, 150, 12, 10)
    first, *others = find_regions(rgb)
    assert first.score > 8
    assert (first.peak.x, first.peak.y) == pytest.approx((200, 150), abs=6)
    assert not filter_by_score(others, 5)


@pytest.mark.parametrize("color", [ORANGE, WHITE, WETSUIT])
@pytest.mark.parametrize(("length", "beam"), [(20, 14), (60, 30), (300, 110)])
def test_object_of_any_size_gets_one_matching_region(length, beam, color):
    rgb = create_water_image()
    expected_box = draw_ellipse(rgb, 610, 350, length, beam, color)
    regions = filter_by_score(find_regions(rgb), 5)
    assert len(filter_by_score(regions)) == len(regions) == 1
    assert compute_best_ious(regions, [expected_box]) > {20: 0.4, 60: 0.6, 300: 0.8}[length]


def test_multicolored_boat_is_one_region():
    rgb = create_water_image()
    expected_box = draw_ellipse(rgb, 600, 350, 220, 80, WHITE)
    draw_ellipse(rgb, 560, 350, 70, 50, (220, 20, 60))
    draw_ellipse(rgb, 660, 350, 30, 30, WETSUIT)
    regions = filter_by_score(find_regions(rgb))
    assert len(regions) == 1
    assert compute_best_ious(regions, [expected_box]) > 0.7


def test_swimmer_inside_box_of_diagonal_boat_keeps_its_region():
    rgb = create_water_image()
    cv2.ellipse(rgb, ((600, 350), (300, 80), 45), (220, 20, 60), -1)
    swimmer = draw_ellipse(rgb, 690, 260, 18, 18)
    assert compute_best_ious(filter_by_score(find_regions(rgb)), [swimmer]) > 0.3


@pytest.mark.parametrize("color", [ORANGE, WHITE, WETSUIT])
@pytest.mark.parametrize(("column_count", "row_count"), [(5, 5), (20, 10)])
def test_every_object_in_a_crowd_gets_a_region(column_count, row_count, color):
    rgb = create_water_image(1920, 1080)
    crowd = [
        draw_ellipse(rgb, 80 + 91 * x, 80 + 97 * y, 24, 16, color)
        for x in range(column_count)
        for y in range(row_count)
    ]
    regions = filter_by_score(find_regions(rgb, max_regions=300))
    assert len(regions) == len(crowd)
    assert compute_best_ious(regions, crowd).min() > 0.3


@pytest.mark.parametrize("color", [WHITE, WETSUIT])
def test_object_is_found_in_grayscale_frame(color):
    rgb = create_water_image()
    expected_box = draw_ellipse(rgb, 300, 200, 24, 16, color)
    regions = filter_by_score(
        find_regions(rgb.mean(axis=2, keepdims=True).astype(np.uint8).repeat(3, axis=2)), 5
    )
    assert len(filter_by_score(regions)) == len(regions) == 1
    assert compute_best_ious(regions, [expected_box]) > 0.4


@pytest.mark.parametrize("glint_count", [30, 600, 6000])
def test_glint_scores_low_and_swimmer_scores_high(glint_count):
    rgb = create_water_image()
    add_glint(rgb, glint_count)
    draw_ellipse(rgb, 500, 300, 14, 12)
    swimmer, *others = find_regions(rgb)
    assert swimmer.score > 8
    assert swimmer.whiteness < 0.3 < max(other.whiteness for other in others[:5])
    assert not filter_by_score(others, 5)


def test_black_borders_and_masks_add_no_region_and_suppress_no_object():
    rgb = create_water_image()
    rgb[:, :161] = rgb[:, -161:] = rgb[:45] = rgb[300:323, 700:745] = 0
    swimmers = [draw_ellipse(rgb, 180, 400, 16, 16), draw_ellipse(rgb, 765, 310, 16, 16)]
    regions = filter_by_score(find_regions(rgb), 5)
    assert len(regions) == 2
    assert compute_best_ious(regions, swimmers).min() > 0.3


def test_round_black_object_is_not_treated_as_a_mask():
    rgb = create_water_image()
    expected_box = draw_ellipse(rgb, 400, 300, 26, 26, (0, 0, 0))
    assert compute_best_ious(filter_by_score(find_regions(rgb)), [expected_box]) > 0.5


def test_light_on_black_water_is_found():
    rgb = np.zeros((480, 640, 3), np.uint8)
    expected_box = draw_ellipse(rgb, 400, 300, 16, 12, WHITE)
    assert compute_best_ious(filter_by_score(find_regions(rgb)), [expected_box]) > 0.3


def test_sky_scores_low_and_boat_on_horizon_is_found():
    rgb = create_water_image()
    sky = np.full((250, 1280, 3), (150, 185, 230), np.uint8)
    for x in (200, 640, 1000):
        draw_ellipse(sky, x, 90, 130, 45, (245, 245, 245))
    rgb[:250] = cv2.GaussianBlur(sky, (0, 0), 6)
    expected_box = draw_ellipse(rgb, 800, 252, 40, 18)
    regions = filter_by_score(find_regions(rgb), 5)
    assert len(filter_by_score(regions)) == len(regions) == 1
    assert compute_best_ious(regions, [expected_box]) > 0.3


def test_swimmer_is_found_in_water_misclassified_as_sky():
    rgb = create_water_image()
    rgb[:300] = (150, 180, 200)
    expected_box = draw_ellipse(rgb, 600, 120, 16, 14)
    assert compute_best_ious(filter_by_score(find_regions(rgb)), [expected_box]) > 0.3


@pytest.mark.parametrize("weight", WEIGHTS)
def test_zero_weight_changes_score_but_not_box(weight):
    rgb = create_water_image()
    add_glint(rgb, 100)
    draw_ellipse(rgb, 500, 300, 20, 14)
    with_term, without_term = find_regions(rgb)[0], find_regions(rgb, **{weight: 0})[0]
    assert without_term.box == with_term.box
    assert without_term.score != with_term.score


@settings(max_examples=40)
@given(st.integers(2, 200), st.integers(2, 200), st.integers(0, 255), st.sampled_from([0, 4, 255]))
def test_any_frame_gives_sorted_regions_within_bounds(width, height, level, noise):
    pixel_noise = np.random.default_rng(level).integers(
        -noise, noise + 1, (height // 3 + 1, width // 3 + 1, 3)
    )
    rgb = cv2.resize((level + pixel_noise).clip(0, 255).astype(np.uint8), (width, height))
    regions = find_regions(rgb)
    scores, region_boxes = (
        [region.score for region in regions],
        boxes.to_array(region.box for region in regions),
    )
    assert scores == sorted(scores, reverse=True)
    assert np.isfinite(scores).all()
    assert (boxes.clip_to_frame(region_boxes, width, height) == region_boxes).all()
    assert all(0 <= region.whiteness <= 1 for region in regions)


def test_messages_are_small_and_deterministic():
    rgb = create_water_image(1920, 1080)
    add_glint(rgb, 5000)
    assert run_stages(rgb, create_stages()[:2]).ByteSize() < 32_000
    segment = run_stages(rgb, create_stages())
    assert segment.ByteSize() < 6000
    assert not segment.HasField("tiles") and not segment.HasField("encodings")
    assert segment == run_stages(rgb, create_stages())


@pytest.mark.parametrize("fields", [{"detections_supplied": True}, {"frames": []}])
def test_unsearchable_segment_passes_through(fields):
    rgb = create_water_image(320, 240)
    draw_ellipse(rgb, 100, 100, 20, 20)
    assert not run_stages(rgb, create_stages(), **fields).regions


@pytest.mark.parametrize("method", scorer_settings.PaperMethod.__args__)
def test_each_paper_method_ranks_obvious_boat_first(method):
    rgb = create_water_image(320, 240)
    expected_box = draw_ellipse(rgb, 200, 100, 30, 20, WHITE)
    scorer = Scorer(ScorerSettings(**scorer_settings.PAPER | {"method": method}))
    regions = run_stages(
        rgb, [Tiler(TilerSettings(**tiler_settings.PAPER)), get_encoder("paper"), scorer]
    ).regions
    assert compute_best_ious(regions[:1], [expected_box]) > 0.1
