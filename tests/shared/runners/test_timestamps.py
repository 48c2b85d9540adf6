import pytest

from masthead_shared.runners.timestamps import set_timestamps
from masthead_shared.v1.header_pb2 import GAP_CAUSE_LOST, GAP_CAUSE_OUTAGE, GAP_CAUSE_SHED, Gap, Header
from masthead_shared.v1.tracks_pb2 import TrackUpdate


@pytest.mark.parametrize(
    ("gap", "valid_for_s"),
    [
        (None, 3),
        (Gap(cause=GAP_CAUSE_SHED, start_s=9.8, end_s=10), 3),
        (Gap(cause=GAP_CAUSE_LOST, start_s=8, end_s=9.8), 3),
        (Gap(cause=GAP_CAUSE_LOST, start_s=9.8, end_s=10), 0),
        (Gap(cause=GAP_CAUSE_OUTAGE, start_s=10, end_s=60), 0),
    ],
)
def test_update_during_an_outage_expires_immediately(gap, valid_for_s):
    update = TrackUpdate(header=Header(time_s=10), gap=gap)
    set_timestamps(update)
    assert (update.valid_until - update.publish_time).total_seconds() == valid_for_s
