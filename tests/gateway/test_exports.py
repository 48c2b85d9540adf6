"""The history of verdicts in the CSV table and the training set."""

import csv
import io
import zipfile

import numpy as np
import pytest

from masthead_loadtest.scripted import ScriptedFlight, ScriptedTarget
from masthead_shared.datasets.labels import read_labels
from masthead_shared.frames.thumbnails import attach_thumbnail
from masthead_shared.v1.alerts_pb2 import ALERT_REASON_PERSON_LOST, ALERT_REASON_ZONE_ENTERED


def download_frames(gateway):
    zipfile.ZipFile(io.BytesIO(gateway.api.get("verdicts.zip").content)).extractall(gateway.directory / "set")
    return read_labels(gateway.directory / "set")


def test_training_label_follows_the_latest_assessment_of_the_object(gateway):
    cases = [
        ([("person", "confirmed"), ("person", "closed")], ["swimmer"]),
        ([("lost", "confirmed")], ["swimmer"]),
        ([("person", "dismissed"), ("lost", "confirmed"), ("lost", "closed")], ["swimmer"]),
        ([("person", "confirmed"), ("lost", "dismissed")], ["swimmer"]),
        ([("person", "confirmed"), ("zone", "confirmed")], ["swimmer"]),
        ([("person", "confirmed"), ("person", "dismissed")], []),
        ([("person", "dismissed"), ("lost", "acknowledged")], None),
        ([("person", "confirmed"), ("person", "acknowledged"), ("person", "closed")], None),
    ]
    flight = ScriptedFlight()
    for number, (verdicts, _) in enumerate(cases, start=1):
        relabeled = ScriptedTarget(number, "float")
        alerts = {
            "person": flight.create_alert(ScriptedTarget(number)),
            "lost": flight.create_alert(relabeled, ALERT_REASON_PERSON_LOST),
            "zone": flight.create_alert(relabeled, ALERT_REASON_ZONE_ENTERED),
        }
        gateway.publish(alerts["person"])
        for name, decision in verdicts:
            gateway.publish(alerts[name])
            gateway.put_verdict(alerts[name], decision)
    actual = [[item.label for item in frame.objects] for frame in download_frames(gateway)]
    assert actual == [labels for _, labels in cases if labels is not None]


def test_csv_lists_replaced_verdicts_after_a_restart(gateway):
    gateway.publish(alert := ScriptedFlight().create_alert(ScriptedTarget(1, "unknown")))
    gateway.put_verdict(alert, "confirmed", label="swimmer")
    gateway.put_verdict(alert, "closed")
    gateway.stop()
    gateway.start()
    rows = csv.DictReader(io.StringIO(gateway.api.get("verdicts.csv").text))
    assert [(row["decision"], row["person"], row["operator_label"], row["latest"]) for row in rows] == [
        ("confirmed", "1", "swimmer", "0"),
        ("closed", "0", "", "1"),
    ]
    assert [item.label for frame in download_frames(gateway) for item in frame.objects] == ["swimmer"]


@pytest.mark.parametrize("decision", ["confirmed", "dismissed"])
def test_unlabeled_neighbor_is_masked_in_the_training_image(gateway, decision):
    flight, rgb = ScriptedFlight(), np.full((720, 1280, 3), 50, np.uint8)
    subject, neighbor = ScriptedTarget(1, "unknown"), ScriptedTarget(2, x=665)
    rgb[352:368, 632:648] = rgb[352:368, 657:673] = 250
    alert = flight.create_alert(subject)
    attach_thumbnail(alert, rgb, flight.observe_targets(subject, neighbor).events)
    gateway.publish(alert)
    gateway.put_verdict(alert, decision)
    (frame,) = download_frames(gateway)
    assert frame.load_image()[32, [32, 57], 0].tolist() == pytest.approx([250, 50], abs=8)
