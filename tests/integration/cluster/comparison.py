"""Normalizes tracks and alerts, so that two runs of one recording can be compared."""

from masthead_shared.v1.alerts_pb2 import Alert
from masthead_shared.v1.tracks_pb2 import TrackUpdate


def normalize_messages(messages, run_id=None):
    """Return the updates and the alerts, in order, without run ids, stream names and wall-clock times."""
    updates, alerts = [], []
    for message in messages:
        if isinstance(message, TrackUpdate | Alert) and run_id in (None, message.header.run_id):
            (updates if isinstance(message, TrackUpdate) else alerts).append(_normalize_message(message))
    return updates, alerts


def wait_for_cleanup(deployment, run):
    """Only the alerts' evidence outlasts a run in Redis."""
    redis = deployment.cluster.redis
    deployment.wait_until(lambda: all(b":evidence:" in key for key in redis.keys(f"*{run.run_id}*")))


def _normalize_message(message):
    run_id = message.header.run_id.encode()
    copy = type(message).FromString(message.SerializeToString().replace(run_id, b"0" * len(run_id)))
    for name in "stream", "epoch", "ingest_time":
        copy.header.ClearField(name)
    copy.ClearField("publish_time")
    if isinstance(copy, TrackUpdate):
        copy.ClearField("valid_until")
    return copy
