"""Ordering, listing and printing of a cluster's messages."""

from contextlib import closing

from hypothesis import given
from hypothesis import strategies as st

from masthead.cli import event_printers
from masthead.remote.watch import restore_publication_order
from masthead_fuser.track_index import TrackIndex
from masthead_loadtest.polling import wait_until
from masthead_shared.v1.alerts_pb2 import Alert
from masthead_shared.v1.checkpoint_pb2 import Checkpoint
from masthead_shared.v1.header_pb2 import End, Header
from masthead_shared.v1.streams_pb2 import STREAM_STATE_LOOKING, StreamStatus
from masthead_shared.v1.tracks_pb2 import LOSS_CAUSE_VANISHED, TRACK_EVENT_KIND_END, TrackEvent, TrackUpdate


@given(st.lists(st.integers(0, 3), max_size=8), st.randoms())
def test_fuser_order_is_restored_for_any_topic_interleaving(alert_counts, random):
    published = []
    for sequence, count in enumerate(alert_counts):
        header = Header(sequence=sequence)
        published += [Alert(id=str(number), header=header) for number in range(count)]
        published.append(TrackUpdate(header=header, alert_count=count))
    topics = {kind: iter([each for each in published if type(each) is kind]) for kind in (Alert, TrackUpdate)}
    type_order = random.sample([type(each) for each in published], len(published))
    assert list(restore_publication_order(next(topics[kind]) for kind in type_order)) == published


def test_missing_alert_drops_no_update():
    updates = [TrackUpdate(header=Header(sequence=0), alert_count=1), TrackUpdate(header=Header(sequence=1))]
    assert list(restore_publication_order(updates)) == updates


def test_person_lost_long_ago_is_listed_until_the_track_ends():
    def create_update(sequence, *events, **fields):
        return TrackUpdate(
            header=Header(stream="north", run_id="r", sequence=sequence), events=events, **fields
        )

    checkpoint = Checkpoint(stream="north", run_id="r")
    checkpoint.state.next_sequence = 100
    checkpoint.state.fuser.tracks.add(number=1, label="swimmer", loss_cause=LOSS_CAUSE_VANISHED)
    checkpoint.state.fuser.tracks.add(number=0)
    board = TrackIndex()
    board.restore_checkpoint(checkpoint)
    assert not board.list_active_runs()[0].HasField("valid_until")
    board.apply_update(create_update(99, TrackEvent(number=1, label="stale")))
    board.apply_update(create_update(100, TrackEvent(number=2, label="boat")))
    listed = [(track.label, track.loss_cause) for track in board.list_active_runs()[0].tracks]
    assert listed == [("swimmer", LOSS_CAUSE_VANISHED), ("boat", 0)]
    board.apply_update(create_update(101, TrackEvent(number=1, kind=TRACK_EVENT_KIND_END)))
    assert [track.number for track in board.list_active_runs()[0].tracks] == [2]
    board.apply_update(create_update(102, end=End()))
    assert not board.list_active_runs()


def test_watch_reports_not_looking_after_a_status_timeout(monkeypatch):
    monkeypatch.setattr(event_printers, "_STATUS_TIMEOUT_S", 0.3)
    lines = []
    with closing(event_printers.ClusterEventPrinter(lines.append, "every stream")) as printer:
        printer.print_message(StreamStatus(stream="north", state=STREAM_STATE_LOOKING))
        wait_until(lambda: len(lines) > 1)
    assert lines == ["north: looking", "north: NOT LOOKING: no status is coming"]


def test_watch_reports_not_looking_for_an_unknown_stream(monkeypatch):
    monkeypatch.setattr(event_printers, "_STATUS_TIMEOUT_S", 0.3)
    lines = []
    with closing(event_printers.ClusterEventPrinter(lines.append, "nroth")):
        wait_until(lambda: lines)
    assert lines == ["nroth: NOT LOOKING: no status is coming"]
