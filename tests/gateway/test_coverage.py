import shapely
from shapely.geometry import shape

from masthead_gateway.feeds.geojson import to_feature_collection
from masthead_gateway.settings import GatewaySettings
from masthead_gateway.state import coverage
from masthead_gateway.state.store import GatewayState
from masthead_loadtest.benchmarks import search_pattern
from masthead_loadtest.scripted import KEYFRAME_INTERVAL_S, ScriptedFlight
from masthead_shared.geolocation.coverage import CoverageArea


def test_coverage_chunks_cover_searched_area_and_expire_with_run(monkeypatch):
    monkeypatch.setattr(coverage, "CHUNK_KEYFRAME_COUNT", 25)
    now_s = 1e9
    flight, state = ScriptedFlight(clock=lambda: now_s), GatewayState(GatewaySettings(), clock=lambda: now_s)
    expected_area, revision, area_counts = CoverageArea(), None, []
    for update in search_pattern.generate_messages(flight, 30, 0):
        now_s += KEYFRAME_INTERVAL_S
        state.apply(update)
        expected_area.add_footprint(update.searched)
        changes, revision = state.get_changes(revision)
        area_counts.append(len(changes.areas))
    assert max(area_counts) == 2  # the end of one chunk and the start of the next

    now_s += coverage.PUBLISH_INTERVAL_S
    snapshot = state.get_changes()[0]
    features = to_feature_collection(snapshot)["features"]
    (merged_area,) = (
        shape(feature["geometry"]) for feature in features if feature["properties"]["kind"] == "searched"
    )
    assert len(snapshot.areas) == 6
    assert (
        shapely.hausdorff_distance(merged_area, expected_area.compute_geometry()) < 2 * coverage.TOLERANCE_DEG
    )

    now_s += 86_400
    assert not state.get_changes()[0].areas
