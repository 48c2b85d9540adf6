import pytest
import shapely

from masthead_loadtest.benchmarks import search_pattern
from masthead_loadtest.scripted import ScriptedFlight
from masthead_shared.geolocation.coverage import CoverageArea


def test_long_search_matches_the_union_of_footprints_regardless_of_queries():
    footprints = [update.searched for update in search_pattern.generate_messages(ScriptedFlight(), 150, 0)]
    queried, unqueried = CoverageArea(), CoverageArea()
    for index, footprint in enumerate(footprints):
        queried.add_footprint(footprint)
        unqueried.add_footprint(footprint)
        if index % 130 == 0:
            queried.compute_geometry()
    assert queried.compute_geometry() == unqueried.compute_geometry()
    polygons = shapely.polygons(
        [[(corner.longitude, corner.latitude) for corner in footprint.corners] for footprint in footprints]
    )
    expected = shapely.union_all(shapely.intersection(polygons[:-1], polygons[1:]))
    assert queried.compute_geometry().area == pytest.approx(expected.area, rel=0.002)
    assert queried.compute_geometry().symmetric_difference(expected).area < 0.003 * expected.area
