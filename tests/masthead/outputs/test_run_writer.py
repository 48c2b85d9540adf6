import json
import subprocess
import sys
import tracemalloc
from pathlib import Path

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st

from masthead.outputs.formatting import format_timestamp
from masthead.outputs.history import MAX_SPANS, TrackHistory
from masthead.outputs.run_writer import RunWriter
from masthead.outputs.settings import OutputSettings
from tests.support.outputs import (
    UpdateFactory,
    make_alert,
    make_event,
    make_gap,
    read_events,
    read_rows,
    write_run,
)


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 10), st.integers(1, 15)), max_size=6))
def test_every_point_is_written_once_in_frame_order_however_late_it_is_published(tmp_path_factory, tracks):
    directory, flight, messages = tmp_path_factory.mktemp("run"), UpdateFactory(), []
    for now in range(56):
        track_events = []
        for number, (first, delay, length) in enumerate(tracks, 1):
            if now == first + delay:
                track_events.append(
                    make_event(number, range(first, min(now + 1, first + length)), kind="start")
                )
            elif first + delay < now < first + length:
                track_events.append(make_event(number, [now]))
        messages.append(flight.make_update(now, *reversed(track_events), settled_frame=max(now - 10, 0)))
    write_run(directory, messages)

    expected = sorted(
        (frame, number)
        for number, (first, _, length) in enumerate(tracks, 1)
        for frame in range(first, first + length)
    )
    assert [(int(row["frame"]), int(row["track"])) for row in read_rows(directory / "tracks.csv")] == expected
    assert (directory / "mot.txt").read_text().splitlines() == [
        f"{frame + 1},{number},300.00,200.00,12.00,12.00,1,-1,-1,-1" for frame, number in expected
    ]


def test_track_summary_has_final_label_and_evidence_fractions(tmp_path):
    flight = UpdateFactory()
    vanished = {"loss_cause": "LOSS_CAUSE_VANISHED"}
    summary = write_run(
        tmp_path,
        [
            flight.make_update(3, make_event(1, range(2, 4), "unknown", "start")),
            flight.make_update(5, make_event(1, range(4, 6), "unknown", "lost", "predicted", **vanished)),
            flight.make_update(24, make_event(1, range(20, 25), evidence="motion", score=0.8)),
            flight.make_update(
                25, make_event(1, [25], kind="lost", evidence="predicted", score=0.8, **vanished)
            ),
            make_alert(1, "person_lost"),
            flight.make_end(make_event(1, kind="end", score=0.8, loss_cause="LOSS_CAUSE_NOT_LOOKING")),
        ],
    )

    [row] = read_rows(tmp_path / "objects.csv")
    expected = {
        "label": "swimmer",
        "first_seen_s": "0.200",
        "last_seen_s": "2.400",
        "share_detected": "0.200",
        "share_motion": "0.500",
        "share_predicted": "0.300",
        "times_found_again": "1",
        "ending": "vanished",
    }
    assert {name: row[name] for name in expected} == expected
    expected_events = ["run_start", "start", "lost", "found", "label", "lost", "alert", "end", "run_end"]
    assert [line["event"] for line in read_events(tmp_path)] == expected_events
    assert (summary.labels, summary.people, summary.people_lost_in_view) == ({"swimmer": 1}, 1, 1)
    assert (summary.partial, summary.frames, summary.duration_s) == (False, 26, 2.6)


def test_person_lost_alert_overrides_a_left_view_ending(tmp_path):
    flight = UpdateFactory()
    left = {"loss_cause": "LOSS_CAUSE_LEFT_VIEW"}
    lost = flight.make_update(0, make_event(1, [0], kind="lost", **left))
    summary = write_run(
        tmp_path, [lost, make_alert(1, "person_lost"), flight.make_end(make_event(1, kind="end", **left))]
    )
    assert summary.people_lost_in_view == 1
    assert read_rows(tmp_path / "objects.csv")[0]["ending"] == "vanished"


@pytest.mark.parametrize("alert_index", [0, 1, 2])
def test_track_with_a_person_alert_counts_as_a_person_after_relabeling(tmp_path, alert_index):
    flight = UpdateFactory()
    messages = [
        flight.make_update(0, make_event(1, [0], kind="start")),
        flight.make_end(make_event(1, [], "float", "end")),
    ]
    messages.insert(alert_index, make_alert(1))
    summary = write_run(tmp_path, messages)
    assert (summary.labels, summary.people) == ({"float": 1}, 1)


def test_messages_repeated_after_a_crash_change_no_file(tmp_path):
    flight = UpdateFactory()
    first = [
        flight.make_update(1, make_event(1, [0, 1], kind="start")),
        make_alert(1),
        flight.make_update(2, make_event(1, [2])),
    ]
    end = flight.make_end(make_event(1, kind="end"))
    write_run(tmp_path / "once", [*first, end])
    write_run(tmp_path / "twice", [*first, *first, end, end])
    for path in (tmp_path / "once").iterdir():
        assert path.read_bytes() == (tmp_path / "twice" / path.name).read_bytes()


def test_repeated_outage_and_consecutive_shed_segments_merge_into_one_gap_each(tmp_path):
    flight = UpdateFactory()
    gaps = [
        make_gap(1, 2),
        make_gap(1, 4),
        make_gap(5, 5.2, "shed", frames=2),
        make_gap(5.2, 5.5, "shed", frames=3),
    ]
    summary = write_run(tmp_path, [flight.make_update(10, gap=item) for item in gaps])
    actual = [(item.cause, item.start_s, item.end_s, item.frames) for item in summary.gaps]
    assert actual == [("outage", 1, 4, 0), ("shed", 5, 5.5, 5)]
    assert summary.not_analysed_s == 3.5


@pytest.mark.parametrize(
    ("end", "stopped", "reason"),
    [
        (None, "", "it stopped before the source's end"),
        (None, "interrupted", "interrupted"),
        ({"partial": True, "detail": "truncated"}, "", "truncated"),
    ],
)
def test_partial_run_records_its_reason_and_writes_pending_points(tmp_path, end, stopped, reason):
    flight, writer = UpdateFactory(), RunWriter(tmp_path, source="bay.mp4")
    writer.write(flight.make_update(4, make_event(1, range(5), kind="start"), settled_frame=0))
    if end:
        writer.write(flight.make_end(**end))
    writer.close({"elapsed_s": 2}, stopped=stopped)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["partial"], summary["partial_reason"]) == (True, reason)
    assert (summary["format_version"], summary["frames"], summary["timing"]) == (1, 5, {"elapsed_s": 2})
    assert len(read_rows(tmp_path / "tracks.csv")) == 5


def test_killed_run_leaves_valid_files_marked_partial(tmp_path):
    killed = subprocess.run(
        [sys.executable, "-m", "tests.masthead.outputs.killed_writer", tmp_path],
        cwd=Path(__file__).parents[3],
        timeout=120,
    )
    assert killed.returncode == -9

    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["partial"], summary["frames"], summary["video"]) == (True, 71, "annotated.mp4")
    assert len(read_rows(tmp_path / "tracks.csv")) == 70
    assert read_rows(tmp_path / "objects.csv")[0]["ending"] == "open"
    assert read_events(tmp_path)[-1]["event"] == "start"
    assert "PARTIAL" in (tmp_path / "report.html").read_text()
    with av.open(tmp_path / "annotated.mp4") as video:
        assert sum(1 for _ in video.decode()) >= 40
    assert not write_run(tmp_path, [UpdateFactory().make_end()], overwrite=True).partial


@given(st.text(st.sampled_from("=+-@\t\r\n\"', a1é"), min_size=1, max_size=8))
def test_a_label_stays_one_cell_of_text(tmp_path_factory, label):
    directory = tmp_path_factory.mktemp("run")
    write_run(directory, [UpdateFactory().make_update(0, make_event(1, [0], label, "start"))])
    for table in "tracks.csv", "objects.csv":
        [row] = read_rows(directory / table)
        assert row["label"] in (label, "'" + label)
        assert not row["label"].lstrip().startswith(tuple("=+-@"))
        assert row["track_id"] == "run-1"


def test_a_source_whose_name_is_not_unicode_is_written(tmp_path):
    write_run(tmp_path, [], source="caf\udce9.mp4")
    assert json.loads((tmp_path / "summary.json").read_text())["source"] == "caf\udce9.mp4"


def test_memory_does_not_grow_with_tracks_and_alerts(tmp_path):
    flight = UpdateFactory()
    writer = RunWriter(tmp_path, source="bay.mp4", settings=OutputSettings(checkpoint_s=1e6))
    tracemalloc.start()
    memory_bytes = []
    for numbers in range(1, 2400), range(2400, 3600):  # The first range fills the caches.
        for number in numbers:
            writer.write(
                flight.make_update(number, make_event(number, [number], kind="end", picture_jpeg=bytes(3000)))
            )
            writer.write(make_alert(number))
        memory_bytes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert writer.close().tracks == 3599
    assert memory_bytes[1] - memory_bytes[0] < 100_000


def test_intermittent_track_keeps_its_longest_gaps_in_bounded_memory():
    history = TrackHistory("run-1", 1, "swimmer")
    history.apply_event(make_event(1, [*range(0, 5000, 10), *range(6000, 9000, 10)]))
    assert len(history.spans_s) == MAX_SPANS
    assert any(end_s == 499 for _, end_s in history.spans_s)
    assert (history.first_seen_s, history.last_seen_s) == (0, 899)


@pytest.mark.parametrize(("time_s", "text"), [(0, "0:00.0"), (59.96, "1:00.0"), (3723.4, "1:02:03.4")])
def test_timestamp_is_formatted_as_hours_minutes_and_seconds(time_s, text):
    assert format_timestamp(time_s) == text


@pytest.mark.parametrize("configured_by", ["settings", "alert"])
def test_custom_person_class_is_colored_and_counted_as_a_person(tmp_path, configured_by):
    flight = UpdateFactory()
    events_in_view = make_event(1, [0], "boat"), make_event(2, [0], "boat"), make_event(3, [0], "diver")
    alerts = [make_alert(3, label="diver")] if configured_by == "alert" else []
    labels = ["diver"] if configured_by == "settings" else []
    summary = write_run(
        tmp_path, [*alerts, flight.make_update(0, *events_in_view), flight.make_end()], person_labels=labels
    )
    assert (summary.people, summary.most_people_at_once, list(summary.labels)) == (1, 1, ["diver", "boat"])
    page = (tmp_path / "report.html").read_text()
    assert '--class:#ff9600">diver<' in page
    assert "Raised an alert as a person" not in page
