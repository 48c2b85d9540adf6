"""Persistence of an embedded gateway's journal."""

import pytest

from masthead_loadtest.scripted import ScriptedFlight, ScriptedTarget
from masthead_shared.errors import MastheadError
from masthead_shared.v1.alerts_pb2 import ALERT_REASON_PERSON_LOST
from masthead_shared.v1.console_pb2 import Preview


def test_last_known_position_and_verdict_survive_restart(gateway):
    flight, moved, foam = ScriptedFlight(), ScriptedTarget(1, x=1000), ScriptedTarget(2, "unknown")
    gateway.publish(
        flight.create_alert(ScriptedTarget(1)),
        flight.observe_targets(moved),
        flight.lose_targets(moved),
        alert := flight.create_alert(foam),
    )
    gateway.put_verdict(alert, "dismissed")
    (before,) = (track for track in gateway.get_snapshot()["tracks"] if track["person"])
    gateway.stop()
    gateway.start()
    snapshot = gateway.get_snapshot()
    (after,) = (track for track in snapshot["tracks"] if track["person"])
    assert (after["position"], after["drift_m_s"]) == (before["position"], 0.5)
    assert {(item["decision"], item["operator"]) for item in snapshot["alerts"]} == {
        ("new", None),
        ("dismissed", "ana"),
    }


def test_truncated_line_does_not_affect_other_entries(gateway):
    flight = ScriptedFlight()
    gateway.publish(
        first := flight.create_alert(ScriptedTarget(1)), second := flight.create_alert(ScriptedTarget(2))
    )
    for alert in first, second:
        gateway.put_verdict(alert, "confirmed")
        gateway.stop()
        with (gateway.directory / "console.jsonl").open("ab") as file:
            file.write(b'{"formatVersion": 1, "verd\xff')
        gateway.start()
    assert [alert["decision"] for alert in gateway.get_snapshot()["alerts"]] == ["confirmed"] * 2


def test_replay_inherits_verdicts_and_another_video_removes_nothing(gateway):
    def play(*targets):
        flight = ScriptedFlight(replay=True)
        alerts = [flight.create_alert(target) for target in targets]
        gateway.publish(*alerts)
        return flight, alerts

    def restart_and_list_alerts():
        gateway.stop()
        gateway.start()
        alerts = gateway.get_snapshot()["alerts"]
        return sorted((alert["flight_id"], alert["track_number"], alert["decision"]) for alert in alerts)

    targets = [ScriptedTarget(number, x=100 * number) for number in (1, 2, 3)]
    flight, alerts = play(*targets)
    gateway.publish(lost := flight.create_alert(targets[2], ALERT_REASON_PERSON_LOST))
    gateway.put_verdict(alerts[0], "confirmed")
    gateway.put_verdict(lost, "closed")
    restart_and_list_alerts()
    replay, _ = play(*targets)
    gateway.publish(replay.create_alert(targets[2], ALERT_REASON_PERSON_LOST))
    decisions = [(1, "confirmed"), (2, "new"), (3, "acknowledged"), (3, "closed")]
    expected = [(replay.run_id, *item) for item in decisions]
    assert restart_and_list_alerts() == expected
    other_video, _ = play(ScriptedTarget(1, x=101))
    assert restart_and_list_alerts() == sorted([*expected, (other_video.run_id, 1, "new")])


def test_ended_object_keeps_its_last_position_after_restart(gateway):
    flight, moved = ScriptedFlight(), ScriptedTarget(1, "unknown", x=1000)
    gateway.publish(
        flight.create_alert(ScriptedTarget(1, "unknown")), update := flight.observe_targets(moved)
    )
    gateway.publish(flight.lose_targets(moved, is_ended=True))
    gateway.stop()
    gateway.start()
    (alert,) = gateway.get_snapshot()["alerts"]
    assert alert["last_position"]["longitude"] == round(update.events[0].position.longitude, 7)


def test_stored_frames_stay_within_their_limit_across_restarts(start_gateway):
    gateway, flight = start_gateway(gateway={"evidence_megabytes": 1}), ScriptedFlight()
    for index in range(8):
        if index == 6:
            gateway.stop()
            gateway.start()
        gateway.console.evidence.put(Preview(update=flight.observe_targets(), jpeg=bytes(300_000)))
    statuses = [gateway.api.get(f"flights/{flight.run_id}/frames/{index}").status_code for index in range(8)]
    assert (statuses.count(200), statuses[-2:]) == (3, [200, 200])
    assert sum(path.stat().st_size for path in gateway.directory.glob(".console-frames/*")) <= 1_000_000


def test_verdict_is_not_applied_if_storing_fails(gateway):
    gateway.publish(alert := ScriptedFlight().create_alert(ScriptedTarget(1)))
    gateway.put_verdict(alert, "confirmed")
    gateway.stop()
    gateway.start()
    journal = gateway.directory / "console.jsonl"
    journal.unlink()
    journal.mkdir()
    assert gateway.api.put(f"alerts/{alert.id}/verdict", json={"decision": "closed"}).status_code == 503
    assert gateway.get_snapshot()["alerts"][0]["decision"] == "confirmed"


def test_second_console_in_same_directory_is_rejected(gateway, start_gateway):
    with pytest.raises(MastheadError, match="another console"):
        start_gateway()


def test_journal_with_other_format_version_is_rejected(tmp_path, start_gateway):
    (tmp_path / "console.jsonl").write_text('{"formatVersion": 2}\n')
    with pytest.raises(MastheadError, match="has format 2"):
        start_gateway()
