"""An increasing number of recordings, sent through a stage whose CPU limit makes it the bottleneck."""

import time
from contextlib import closing

import masthead
from masthead_loadtest.benchmarks.inputs import get_looped_video
from masthead_loadtest.polling import wait_until
from masthead_loadtest.simulator.flight import Flight
from masthead_loadtest.simulator.recording import write_flight
from masthead_loadtest.simulator.scenario import Scenario
from masthead_shared.v1.tracks_pb2 import TrackUpdate
from tests.integration.cluster.comparison import normalize_messages
from tests.integration.kubernetes.external_metrics import ExternalMetricsServer
from tests.integration.kubernetes.installation import Installation
from tests.integration.kubernetes.release import SERVICES

PARTITION_COUNT = 3
STREAMS = ("drone-1", "drone-2", "drone-3", "drone-4")
RAMP_VALUES = {
    "settings": {"topics": {"partitions": PARTITION_COUNT}, "worker": {"checkpoint_interval_s": 0.5}},
    # With busyShare 1 no replica counts as saturated, so only lag can cause a scale-up.
    "autoscaling": {"busyShare": 1, "lagPerReplica": 6, "scaleDownAfterSeconds": 5},
    "serviceDefaults": {"maxReplicas": 1},
}


def run_load_ramp(installation: Installation, stage, cpu_limit, *layers):
    scenario = Scenario(seed=1, width=480, height=270, fps=30, duration_s=2, swimmers=10, boats=1, floats=0)
    video = get_looped_video(write_flight(Flight(scenario), installation.directory / f"flight-{stage}"), 100)
    stage_values = {
        "maxReplicas": 12,
        "resources": {"requests": {"cpu": "50m"}, "limits": {"cpu": cpu_limit}},
    }
    installation.deploy(*layers, RAMP_VALUES, {"services": {stage: stage_values}})
    node, release, history = installation.node, installation.release, []

    def record_sample():
        desired_count = release.get("deployments", f"masthead-{stage}")["spec"]["replicas"]
        workers = [
            pod
            for pod in node.list_running_pods(stage)
            if pod.is_ready and "owns" in pod.process.read_output()
        ]
        history.append((desired_count, len(workers), metrics.metric_values.get(f"{stage}_lag")))
        return history[-1]

    def list_changes():
        return [each for each, previous in zip(history, [None, *history], strict=False) if each != previous]

    with (
        closing(ExternalMetricsServer(node, installation.prometheus)) as metrics,
        installation.create_client() as client,
    ):
        scaled_objects = (release.get("scaledobjects", "") or {}).get("items", [])
        for scaled_object in scaled_objects:
            metrics.create_autoscaler(scaled_object)
        wait_until(lambda: record_sample() == (1, 1, 0), describe_state=list_changes, interval_s=0.2)
        initial_pod_uids = set(node.pods)

        with client.upload(video) as upload_id:
            runs = [client.add_stream(STREAMS[0], upload_id=upload_id)]
            wait_until(lambda: record_sample()[2] > 8, describe_state=list_changes, interval_s=0.2)
            runs += [client.add_stream(name, upload_id=upload_id) for name in STREAMS[1:]]
        wait_until(
            lambda: record_sample()[:2] == (PARTITION_COUNT, PARTITION_COUNT),
            describe_state=list_changes,
            interval_s=0.2,
        )
        time.sleep(2)  # Let the new partition owners process some segments.

        for run in runs[1:]:
            client.remove_stream(run.record.stream)
        if scaled_objects:  # Only KEDA's formula limits the replicas to the stream count.
            wait_until(
                lambda: record_sample() and len(node.list_running_pods(stage)) < PARTITION_COUNT,
                describe_state=list_changes,
                interval_s=0.2,
            )
            time.sleep(2)
        client.remove_stream(STREAMS[0])
        wait_until(
            lambda: record_sample() == (1, 1, 0) and len(node.list_running_pods(stage)) == 1,
            describe_state=list_changes,
            interval_s=0.2,
        )
        results = [normalize_messages(client.watch_run(run)) for run in runs]

    print("desired replicas, active workers, lag:", list_changes())
    assert max(desired_count for desired_count, _, _ in history) == PARTITION_COUNT
    added_pods = [
        pod for uid, pod in node.pods.items() if uid not in initial_pod_uids and pod.component in SERVICES
    ]
    assert {pod.component for pod in added_pods} == {stage}
    assert {pod.process.exit_code for pod in node.pods.values() if pod.component == stage} == {0, None}
    _assert_equal_to_embedded_run(video, results)


def _assert_equal_to_embedded_run(video, results):
    """Assert that every update before a run's removal equals that of an embedded run."""
    max_update_count, embedded_messages, update_count = max(len(updates) for updates, _ in results), [], 0
    with closing(masthead.messages(video)) as messages:
        for message in messages:
            embedded_messages.append(message)
            if (update_count := update_count + isinstance(message, TrackUpdate)) == max_update_count:
                break
    expected, _ = normalize_messages(embedded_messages)
    for updates, _ in results:
        assert len(updates) > 16
        assert any(update.events for update in updates)
        assert updates[:-1] == expected[: len(updates) - 1]
