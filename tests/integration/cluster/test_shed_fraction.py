"""The fraction of shed frames in a stream's status."""

import signal

import pytest

from masthead_ingest.cluster.shed_fraction import ShedFractionWindow
from masthead_shared.service_names import STAGES
from masthead_shared.v1.checkpoint_pb2 import Progress
from masthead_shared.v1.header_pb2 import GAP_CAUSE_OUTAGE, GAP_CAUSE_SHED
from masthead_shared.v1.segment_pb2 import Segment
from masthead_shared.v1.streams_pb2 import STREAM_STATE_LOOKING, STREAM_STATE_NOT_LOOKING, StreamStatus


def test_fraction_counts_recent_shedding_and_excludes_outages():
    meter = ShedFractionWindow()
    gaps = [{}, {"cause": GAP_CAUSE_OUTAGE, "frames": 90}, {"cause": GAP_CAUSE_SHED, "frames": 6}, {}, {}]
    for sequence, gap in enumerate(gaps):
        meter.record_segment(Segment(header={"sequence": sequence}, frames=[{}] * 6, gap=gap))
    assert meter.compute_fraction(Progress(), now_s=0) == 0  # every segment is in flight
    assert meter.compute_fraction(Progress(next_sequence=2, frames=12), now_s=1) == 0
    assert meter.compute_fraction(Progress(next_sequence=3, frames=18), now_s=2) == pytest.approx(6 / 24)
    assert meter.compute_fraction(Progress(), now_s=3) == pytest.approx(6 / 24)  # Redis was emptied
    assert meter.compute_fraction(Progress(next_sequence=4, frames=18), now_s=4) == pytest.approx(12 / 30)
    assert meter.compute_fraction(Progress(next_sequence=5, frames=24), now_s=15) == 0


@pytest.mark.slow
def test_status_reports_frames_shed_while_a_stage_was_stalled(deploy, long_flight):
    deployment = deploy()
    _, fuser = deployment.start_services(["ingest", *STAGES[:-1]], ["fuser"])
    run = deployment.add_stream(long_flight, "north", paced=True)

    def wait_for_status(predicate):
        deployment.wait_until(lambda: any(map(predicate, deployment.list_messages(StreamStatus, run)[-1:])))

    wait_for_status(lambda status: status.state == STREAM_STATE_LOOKING)
    fuser.send_signal(signal.SIGSTOP)
    wait_for_status(lambda status: status.state == STREAM_STATE_NOT_LOOKING)
    fuser.send_signal(signal.SIGCONT)
    wait_for_status(lambda status: status.state == STREAM_STATE_LOOKING and 0.05 < status.shed_share < 1)
