"""`masthead status` on a real API server, with pod statuses patched to a kubelet's failure reports."""

import json
from datetime import UTC, datetime

import pytest

import masthead
from masthead.status.replicas import HelmRelease, ReplicaCounts
from masthead.status.report import StatusReport
from masthead.status.streams import inspect_streams
from masthead_loadtest.local_cluster.process import find_free_port
from masthead_loadtest.polling import wait_until
from masthead_loadtest.selftest import SCENARIO
from masthead_loadtest.simulator.flight import Flight
from masthead_loadtest.simulator.recording import write_flight
from masthead_shared.errors import MastheadError
from masthead_shared.v1.alerts_pb2 import Alert
from masthead_shared.v1.ingest_service_pb2 import ListedStream
from masthead_shared.v1.streams_pb2 import STREAM_STATE_LOOKING, STREAM_STATE_NOT_LOOKING


def build_pod_status(**state):
    defaults = {"name": "it", "image": "masthead:9", "imageID": "", "ready": False, "restartCount": 0}
    return {"containerStatuses": [defaults | state]}


def build_terminated_state(**fields):
    return {"terminated": {"finishedAt": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"), **fields}}


def test_each_failure_is_reported_with_its_resolution(release):
    release.deploy(
        {
            "autoscaling": {"mode": "hpa"},
            "gpu": {"enabled": True},
            "services": {"gateway": {"replicas": 0}},
        }
    )
    no_gpu = {"type": "PodScheduled", "status": "False", "message": "3 Insufficient nvidia.com/gpu.\x1b[2J"}
    no_secret = {"reason": "CreateContainerConfigError", "message": 'secret "login" not found'}
    failures = {
        "detector": ({"conditions": [no_gpu]}, "Add GPU nodes"),
        "tiler": (
            build_pod_status(state={"waiting": {"reason": "ImagePullBackOff"}}),
            "masthead:9 cannot be pulled",
        ),
        "scorer": (build_pod_status(state={"waiting": no_secret}), "Create that Secret"),
        "assist": (
            build_pod_status(
                restartCount=3, lastState=build_terminated_state(exitCode=137, reason="OOMKilled")
            ),
            "limits.memory",
        ),
        "fuser": (
            build_pod_status(restartCount=1, lastState=build_terminated_state(exitCode=1)),
            "--previous",
        ),
        "redis": ({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}, None),
    }
    for component, (status, _) in failures.items():
        (pod,) = wait_until(lambda name=component: release.list("pods", name), interval_s=0.2)
        release.control_plane.request_api(
            "PATCH", release.get_api_path("pods", f"{pod['metadata']['name']}/status"), {"status": status}
        )
    wait_until(
        lambda: "FailedGetResourceMetric" in str(release.list("horizontalpodautoscalers", "ingest")),
        interval_s=0.2,
    )

    unreachable_arguments = ["--cluster", f"127.0.0.1:{find_free_port()}"]
    result = release.run_status_command(*unreachable_arguments, "--json")
    assert (result.returncode, result.stderr) == (3, "")
    report = json.loads(result.stdout)

    def get_problem_text(subject):
        return " ".join(
            f"{each['cause']} {each['remedy']}" for each in report["problems"] if subject in each["subjects"]
        )

    for component, (_, expected_text) in failures.items():
        assert (
            expected_text in get_problem_text(component) if expected_text else not get_problem_text(component)
        )
    assert "gets no metrics" in get_problem_text("ingest")
    assert "not all replicas are ready" in get_problem_text("kafka")
    assert "scaled to zero" in get_problem_text("gateway")
    assert "unknown" in get_problem_text("streams")
    assert report["services"]["encoder"] == report["services"]["detector"]
    assert (
        report["services"]["assist"].items() >= {"ready": 0, "wanted": 1, "most": 12, "restarts": 3}.items()
    )
    text = release.run_status_command(*unreachable_arguments).stdout
    assert "Insufficient nvidia.com/gpu.\\x1b[2J" in text


def test_replicas_are_counted_and_each_configuration_error_has_a_specific_message(
    release, monkeypatch, tmp_path
):
    monkeypatch.setenv("KUBECONFIG", str(release.control_plane.kubeconfig))
    release.deploy({"services": {"assist": {"replicas": 3}}})
    assert HelmRelease(namespace=release.namespace).get_replicas_by_service()["assist"] == ReplicaCounts(
        desired=3, ready=0
    )
    arguments_by_error = {
        "default has no release": {},
        "no release of Masthead called other": {"name": "other", "namespace": release.namespace},
        "Check --release": {"name": "a b"},
        "right to list deployments": {"context": "nobody"},
        "get-contexts": {"context": "missing"},
    }
    for expected_error, arguments in arguments_by_error.items():
        with pytest.raises(MastheadError, match=expected_error):
            HelmRelease(**arguments).get_replicas_by_service()

    valid_config, file = release.control_plane.kubeconfig.read_text(), tmp_path / "kubeconfig"
    monkeypatch.setenv("KUBECONFIG", str(file))
    configs = {
        valid_config.replace(
            release.control_plane.url, f"https://127.0.0.1:{find_free_port()}"
        ): "cannot be reached",
        valid_config.replace(release.control_plane.tokens["admin"], "expired"): "Log in again",
        **dict.fromkeys(["", "{", "words", "[1]", "a: b"], "gives no way to Kubernetes"),
    }
    for text, expected_error in configs.items():
        file.write_text(text)
        with pytest.raises(MastheadError, match=expected_error):
            HelmRelease().get_replicas_by_service()


def test_streams_are_grouped_by_problem_and_a_slow_recording_is_not_a_problem():
    def build_stream(name, **status):
        return ListedStream(record={"stream": name}, status=status)

    late = {"state": STREAM_STATE_LOOKING, "read_time_s": 9, "waiting_segments": {"assist": 9, "tiler": 1}}
    stalled = {"state": STREAM_STATE_NOT_LOOKING, "detail": "waiting for the detector"}
    listed = [build_stream("file", replay=True, **late), build_stream("live", **late), build_stream("silent")]
    report = StatusReport()
    inspect_streams(listed + [build_stream(f"s{number}", **stalled) for number in range(7)], report)
    late_problem, silent, waiting = report.problems
    assert (late_problem.subjects, silent.subjects, len(waiting.subjects)) == (["live"], ["silent"], 7)
    assert "assist" in late_problem.remedy
    assert "detector" in waiting.remedy
    assert report.services["assist"].lag_segments == 18


def test_a_stream_that_stays_current_by_shedding_is_a_problem():
    current = {"state": STREAM_STATE_LOOKING, "read_time_s": 9, "published_time_s": 8.5}
    listed = [
        ListedStream(record={"stream": name}, status=current | {"shed_share": fraction})
        for name, fraction in {"heavy": 0.97, "light": 0.06, "tolerated": 0.04}.items()
    ]
    inspect_streams(listed, report := StatusReport())
    (problem,) = report.problems
    assert (problem.subjects, "shed" in problem.cause) == (["heavy", "light"], True)
    assert [row[3] for row in report.format_stream_rows()] == ["SHED", "97%", "6%", "4%"]


def test_selftest_flight_produces_a_track_and_no_alert(tmp_path):
    messages = list(masthead.messages(write_flight(Flight(SCENARIO), tmp_path / "flight")))
    assert not [message.text for message in messages if isinstance(message, Alert)]
    assert any(message.events for message in messages)
