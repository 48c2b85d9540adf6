import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from masthead_gateway.schemas import VerdictRequest
from masthead_gateway.verdicts.decisions import create_verdict
from masthead_gateway.verdicts.similarity import SimilarityRanker
from masthead_loadtest.scripted import ScriptedFlight, ScriptedTarget
from masthead_shared.farpoint import Farpoint
from masthead_shared.frames import color_histogram

OBJECT_COUNT, MAX_DISTANCE = 12, 0.5
decisions = st.sampled_from(["new", "dismissed", "confirmed", "evicted"])


@given(st.integers(0, 99), st.lists(st.tuples(st.integers(0, OBJECT_COUNT - 1), decisions), max_size=40))
def test_incremental_ranking_matches_farpoint_clusters(seed, steps):
    rng, flight = np.random.default_rng(seed), ScriptedFlight()
    alerts = [flight.create_alert(ScriptedTarget(number, "unknown")) for number in range(OBJECT_COUNT)]
    for alert in alerts:
        alert.appearance.signature = color_histogram.encode_histogram(rng.random(6))
    ranker, verdicts, latest_decisions = SimilarityRanker(MAX_DISTANCE), {}, {}

    for number, decision in steps:
        alert, latest_decisions[number], previous = alerts[number], decision, dict(ranker.lowered_priorities)
        if decision != "evicted":
            verdicts[alert.id] = create_verdict(alert, VerdictRequest(decision=decision), "operator")
        reranked_ids = ranker.update({alert.track_id: None if decision == "evicted" else alert}, verdicts)
        assert reranked_ids == {
            track_id for track_id, _ in previous.items() ^ ranker.lowered_priorities.items()
        }

    search = Farpoint([color_histogram.decode_histogram(alert.appearance.signature) for alert in alerts])
    for number, decision in latest_decisions.items():
        if decision in ("dismissed", "confirmed"):
            search.label(number, decision)
    expected = {
        alerts[index].track_id: search.distances[index] / MAX_DISTANCE
        for index in search.clusters().get("dismissed", [])
        if latest_decisions.get(index) == "new" and search.distances[index] < MAX_DISTANCE
    }
    assert ranker.lowered_priorities == pytest.approx(expected, abs=1e-3)


def test_swimmer_in_the_colors_of_a_dismissed_buoy_keeps_its_priority():
    flight, ranker = ScriptedFlight(), SimilarityRanker(MAX_DISTANCE)
    buoy, other_buoy, swimmer, no_thumbnail = alerts = [
        flight.create_alert(ScriptedTarget(number, "unknown")) for number in range(4)
    ]
    image = cv2.imdecode(np.frombuffer(buoy.picture_jpeg, np.uint8), cv2.IMREAD_COLOR)
    for hand in (30, 30), (98, 30):
        cv2.line(image, (64, 64), hand, (235, 235, 235), 6)
    swimmer.picture_jpeg, no_thumbnail.picture_jpeg = cv2.imencode(".jpg", image)[1].tobytes(), b""
    verdicts = {buoy.id: create_verdict(buoy, VerdictRequest(decision="dismissed"), "operator")}
    ranker.update({alert.track_id: alert for alert in alerts}, verdicts)
    assert list(ranker.lowered_priorities) == [other_buoy.track_id]
