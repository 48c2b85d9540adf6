"""The bounded history of alerts, and its search."""

import math
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest
from google.protobuf import json_format

from masthead_gateway.schemas import VerdictRequest
from masthead_gateway.settings import GatewaySettings
from masthead_gateway.state.store import GatewayState
from masthead_gateway.verdicts import journal
from masthead_gateway.verdicts.decisions import create_verdict, get_decision, list_history
from masthead_loadtest.polling import wait_until
from masthead_loadtest.scripted import ScriptedFlight, ScriptedTarget
from masthead_shared.v1.console_pb2 import JournalEntry

DAY_S = 86_400


def test_pruning_bounds_memory_and_journal_and_retains_unanswered_people(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "MIN_COMPACTED_LINE_COUNT", 0)
    now_s, path = time.time(), tmp_path / "console.jsonl"

    def create_state():
        return GatewayState(GatewaySettings(history_size=2), clock=lambda: now_s)

    def list_histories(state):
        return {
            alert.track_number: [get_decision(item) for item in list_history(record.verdicts.get(alert.id))]
            for record in state.list_records()
            for alert in record.alerts
        }

    flight, state = ScriptedFlight(), create_state()
    alerts = [
        flight.create_alert(ScriptedTarget(number, "swimmer" if number <= 3 else "unknown"))
        for number in range(1, 31)
    ]
    verdicts = [(alert, "dismissed") for alert in alerts[3:20]] + [
        (alerts[19], "new"),
        (alerts[19], "confirmed"),
    ]
    with closing(journal.FileJournal(path, state)) as file_journal:
        file_journal.save([JournalEntry(format_version=1, alert=alert) for alert in alerts])
        for alert, decision in verdicts:
            verdict = create_verdict(alert, VerdictRequest(decision=decision), "ana")
            file_journal.save([JournalEntry(format_version=1, verdict=verdict)])
        now_s += 30 * DAY_S
        state.get_changes()
        file_journal.compact()
    expected = {1: [], 2: [], 3: [], 19: ["dismissed"], 20: ["dismissed", "new", "confirmed"]}
    assert list_histories(state) == expected
    assert (state.get_alert(alerts[3].id), state.get_verdict(alerts[3].id)) == (None, None)
    assert len(path.read_text().splitlines()) == 3 * 2 + 2 * 3
    with closing(journal.FileJournal(path, restored := create_state())):
        assert list_histories(restored) == expected
        assert sorted(track.number for track in restored.get_changes()[0].tracks) == [1, 2, 3]


def test_search_filters_current_and_archived_alerts_by_time_area_and_class(gateway):
    old_flight = ScriptedFlight(clock=lambda: time.time() - 2 * DAY_S)
    gateway.publish(old_flight.create_alert(ScriptedTarget(1, "unknown")))
    gateway.publish(relabeled := ScriptedFlight().create_alert(ScriptedTarget(2, "unknown")))
    gateway.publish(ScriptedFlight(north_m=5000).create_alert(ScriptedTarget(3)))
    gateway.put_verdict(relabeled, "confirmed", label="boat")
    yesterday = datetime.fromtimestamp(time.time() - DAY_S, UTC).isoformat()
    for query, expected_numbers in [
        ({}, [3, 2, 1]),
        ({"limit": 1}, [3]),
        ({"since": yesterday}, [3, 2]),
        ({"until": yesterday}, [1]),
        ({"label": "boat"}, [2]),
        ({"label": "unknown"}, [1]),
        ({"bbox": "7.1,54.32,7.3,54.4"}, [3]),
        ({"bbox": "170,54.2,7.3,54.31"}, [2, 1]),
        ({"bbox": "170,54.2,-170,54.4"}, []),
    ]:
        alerts = gateway.api.get("alerts", params=query).json()
        assert [alert["track_number"] for alert in alerts] == expected_numbers, query
    for query in {"bbox": "nan,0,1,1"}, {"since": "2027-01-01T00:00"}:
        assert gateway.api.get("alerts", params=query).status_code == 422


@pytest.mark.parametrize("value", [math.nan, math.inf, 1e30])
def test_invalid_number_removes_only_its_position_also_after_restart(gateway, value):
    flight, person = ScriptedFlight(), ScriptedTarget(1)
    alert, update = flight.create_alert(person), flight.observe_targets(person, ScriptedTarget(2, "boat"))
    alert.position.latitude = alert.rank = alert.point.time_s = value
    update.events[0].position.latitude = update.events[1].position.course_deg = value
    update.header.telemetry.latitude = update.searched.corners[0].longitude = value
    gateway.publish(alert, update, flight.observe_targets())

    def get_geometries():
        features = gateway.api.get("snapshot.geojson").raise_for_status().json()["features"]
        return {
            item["properties"]["number"]: item["geometry"]
            for item in features
            if "number" in item["properties"]
        }

    wait_until(lambda: len(get_geometries()) == 2)
    assert get_geometries() == {1: None, 2: {"type": "Point", "coordinates": [7.2, 54.3]}}
    gateway.stop()
    with (gateway.directory / "console.jsonl").open("a") as file:
        file.write(json_format.MessageToJson(JournalEntry(format_version=1, alert=alert), indent=None) + "\n")
    gateway.start()
    assert get_geometries() == {1: None}
