"""The statuses that a replica publishes, with mocks of Kafka and Redis."""

from unittest.mock import MagicMock

import pytest

from masthead.settings import load_settings
from masthead_ingest.cluster import replica as replica_module
from masthead_ingest.cluster.status import StatusReporter
from masthead_shared.v1.checkpoint_pb2 import Progress
from masthead_shared.v1.segment_pb2 import Segment
from masthead_shared.v1.streams_pb2 import (
    STREAM_STATE_LOOKING,
    STREAM_STATE_NOT_LOOKING,
    StreamRecord,
    StreamStatus,
)

RECORD = StreamRecord(stream="north", run_id="run")


def test_black_video_is_not_looking_until_frames_are_analyzed_again():
    reporter, producer = StatusReporter(MagicMock(settings=load_settings()), RECORD), MagicMock()

    def report_status(segment, frame_count):
        reporter.record_segment(segment)
        reporter.report_progress(producer, MagicMock(published=Progress(frames=frame_count), applied={}))
        status = StreamStatus.FromString(producer.send.call_args.args[2])
        return status.state, status.detail, reporter.is_analyzing

    frames = Segment(frames=[{}])
    black = Segment(gap={"cause": "GAP_CAUSE_DAMAGED", "detail": "the picture is black"})
    report_status(frames, 0)
    assert report_status(frames, 6) == (STREAM_STATE_LOOKING, "", True)
    assert report_status(black, 12) == (STREAM_STATE_NOT_LOOKING, "the picture is black", False)
    assert report_status(frames, 18) == (STREAM_STATE_LOOKING, "", True)


@pytest.mark.parametrize(("records", "expected_count"), [([], 0), ([RECORD], 1)])
def test_paused_replica_publishes_only_for_runs_that_have_not_ended(monkeypatch, records, expected_count):
    leases, registry, worker = MagicMock(), MagicMock(), MagicMock(halted=replica_module.Event())
    monkeypatch.setattr(replica_module, "LeaseStore", lambda *_: leases)
    monkeypatch.setattr(replica_module, "StreamRegistry", lambda *_: registry)
    settings = load_settings()
    replica = replica_module.IngestReplica(
        MagicMock(settings=settings), registry, settings.ingest, MagicMock()
    )
    replica._workers[RECORD.run_id] = worker, MagicMock()
    registry.list_streams.side_effect = lambda is_consistent: records if is_consistent else [RECORD]

    for is_new in True, False:  # Redis has expired the replica during the pause.
        leases.send_heartbeat.return_value = is_new, 2
        replica._renew_leases_and_report()
    assert not worker.status.report_progress.called
    replica._poll_registry()
    replica._renew_leases_and_report()
    assert worker.status.report_progress.call_count == expected_count
