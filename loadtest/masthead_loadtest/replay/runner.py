"""Runs a load test, for the command and for the overload benchmark."""

from collections.abc import Callable, Sequence
from threading import Event

from masthead.client import Client
from masthead_loadtest.replay.clip import Clip
from masthead_loadtest.replay.evaluation import evaluate_record
from masthead_loadtest.replay.generator import LoadGenerator
from masthead_loadtest.replay.plan import Plan, Step
from masthead_loadtest.replay.probes import Probe
from masthead_loadtest.replay.results import LoadTestResults


def run_load_test(
    client: Client,
    clip: Clip,
    upload_id: str,
    plan: Plan,
    probes: Sequence[Probe],
    stop: Event,
    on_step: Callable[[Step], None] = lambda step: None,
) -> LoadTestResults:
    """Play `clip`, already uploaded as `upload_id`, according to `plan`, and evaluate the measurements."""
    record = LoadGenerator(client, clip, plan, probes).run(upload_id, stop, on_step)
    return evaluate_record(record, plan, clip, client.connection.address)
