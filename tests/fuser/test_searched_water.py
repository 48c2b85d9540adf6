"""Only water that is resolved finely enough to find a head counts as searched."""

import numpy as np
import pytest

from masthead_loadtest.simulator.scenario import Scenario
from masthead_shared.geolocation.coverage import CoverageArea
from tests.support.geolocated_runs import GeolocatedRun


def compute_searched_m2(water=None, **scenario):
    def add_mask(segment):
        if water is not None and segment.header.sequence % 5 == 0:
            segment.surface.height, segment.surface.width = water.shape
            segment.surface.water = water.tobytes()

    scenario = Scenario(camera="hover", duration_s=2, targets=(), **scenario)
    area = CoverageArea()
    for update in GeolocatedRun(scenario, noisy=False, edit_segment=add_mask).updates:
        area.add_footprint(update.searched)
    return area.compute_area_m2()


@pytest.mark.parametrize(
    ("dry_cells", "water_fraction"),
    [(np.s_[:0], 1), (np.s_[:, :24], 0.75), (np.s_[16:40, 32:64], 6 / 7), (np.s_[:], 0)],
    ids=["open water", "shore", "island", "land"],
)
def test_land_is_not_searched_water(dry_cells, water_fraction):
    water = np.full((56, 96), 255, np.uint8)
    water[dry_cells] = 0
    assert compute_searched_m2(water) / compute_searched_m2() == pytest.approx(water_fraction, abs=0.015)


def test_water_is_not_searched_from_a_height_at_which_a_head_is_under_three_pixels():
    assert compute_searched_m2(height_m=80) > 5000
    assert compute_searched_m2(height_m=160) == 0
