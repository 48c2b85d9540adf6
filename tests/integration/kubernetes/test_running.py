"""The default values, installed by Helm on a real API server, with each pod run as a process."""

import json
import re
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import closing

import av
import numpy as np
import pytest
from grpc import StatusCode
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import GroupAuthorizationFailedError, TopicAuthorizationFailedError

from masthead.client import Client, ClientSettings, ClusterError
from masthead_loadtest.local_cluster.media_server import SimulatedCamera
from masthead_loadtest.polling import wait_until
from masthead_shared.v1.streams_pb2 import STREAM_STATE_LOOKING
from tests.integration.kubernetes.installation import Installation, start_installation
from tests.integration.kubernetes.load_ramp import RAMP_VALUES, run_load_ramp
from tests.integration.kubernetes.node import NO_PROXY_OPENER
from tests.integration.kubernetes.release import SERVICES, render_chart

pytestmark = pytest.mark.slow

VALUES = {
    "redis": {"bundled": {"frameShards": 2}},
    "relay": {"enabled": True},
    "monitoring": {"dashboard": True},
    "settings": RAMP_VALUES["settings"],
}


@pytest.fixture(scope="module")
def installation(control_plane, tmp_path_factory) -> Iterator[Installation]:
    with start_installation(control_plane, tmp_path_factory.mktemp("installation")) as installation:
        installation.deploy(VALUES)
        yield installation


@pytest.fixture(scope="module")
def drone(installation: Installation):
    """A simulated camera that pushes RTMP to the relay, with its stream being analyzed."""
    secret, image = installation.release.read_secret(), np.full((180, 320, 3), 90, np.uint8)
    publish_url = f"rtmp://{installation.node.resolve_service('masthead-publish')}:1935/live/drone1"
    relay = installation.node.resolve_service("masthead-relay")
    read_url = f"rtsp://ingest:{secret['read-password']}@{relay}:8554/live/drone1"
    with closing(
        SimulatedCamera(f"{publish_url}?user=drone&pass={secret['publish-password']}", lambda _: image)
    ) as camera:
        with installation.create_client() as client:
            client.add_stream("drone1", location=read_url)
            wait_until(
                lambda: client.streams()[0].status.state == STREAM_STATE_LOOKING,
                describe_state=client.streams,
                interval_s=0.2,
            )
        yield camera


def test_every_service_starts_without_a_restart_and_helm_test_passes(installation: Installation):
    assert {pod.component for pod in installation.node.list_running_pods() if pod.is_ready} > set(SERVICES)
    assert not any(pod.restart_count for pod in installation.node.list_running_pods())
    assert "Passed: 40 simulated frames" in installation.run_helm_test()
    assert not [
        pod.name
        for pod in installation.node.list_running_pods()
        if "owns partitions []" in pod.process.read_output()
    ]


def test_every_endpoint_requires_its_generated_credential(installation: Installation):
    def get_role(token):
        url = f"http://{installation.node.resolve_service('masthead-gateway')}:8080/api/v1/session"
        with NO_PROXY_OPENER.open(
            urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
        ) as response:
            return json.load(response)["role"]

    secret = installation.release.read_secret()
    assert [get_role(secret[f"{role}-token"]) for role in ("operator", "viewer")] == ["operator", "viewer"]
    with pytest.raises(urllib.error.HTTPError, match="401"):
        get_role("wrong")
    for service in "ingest", "fuser":
        address = f"{installation.node.resolve_service(f'masthead-{service}')}:50051"
        with Client(address, ClientSettings()) as client, pytest.raises(ClusterError) as error:
            client.streams() if service == "ingest" else client.tracks()
        assert error.value.code is StatusCode.UNAUTHENTICATED
    assert not [
        key
        for key, value in secret.items()
        if key != "kafka-username" and value in installation.node.format_logs()
    ]


def test_command_system_credentials_are_read_only(installation: Installation, drone):
    secret, status = installation.release.read_secret(), TopicPartition("masthead.status", 0)
    options = {
        "bootstrap_servers": f"{installation.node.resolve_service('masthead-kafka')}:9092",
        "security_protocol": "SASL_PLAINTEXT",
        "sasl_mechanism": "PLAIN",
        "sasl_plain_username": "reader",
        "sasl_plain_password": secret["kafka-reader-password"],
    }
    with closing(KafkaAdminClient(**options)) as admin:
        assert sorted(admin.list_topics()) == ["masthead.alerts", "masthead.status", "masthead.tracks"]
    with closing(KafkaConsumer(status.topic, group_id="reader-dispatch", **options)) as consumer:
        assert wait_until(lambda: consumer.poll(500))
    with (
        closing(KafkaConsumer(group_id="masthead.fuser", enable_auto_commit=False, **options)) as consumer,
        pytest.raises(GroupAuthorizationFailedError),
    ):
        consumer.committed(status, timeout_ms=10_000)
    with (
        closing(KafkaProducer(enable_idempotence=False, **options)) as producer,
        pytest.raises(TopicAuthorizationFailedError),
    ):
        producer.send(status.topic, b"").get(30)
    with Client(installation.ingest_address, ClientSettings(token=secret["grpc-read-only-token"])) as client:
        assert [each.record.stream for each in client.streams()] == ["drone1"]
        with pytest.raises(ClusterError) as error:
            client.remove_stream("drone1")
    assert error.value.code is StatusCode.PERMISSION_DENIED


def test_relay_lets_only_ingest_read_and_only_a_drone_publish(installation: Installation, drone):
    relay = installation.node.resolve_service("masthead-relay")
    with pytest.raises(av.FFmpegError, match="401"):
        av.open(f"rtsp://{relay}:8554/live/drone1", options={"rtsp_transport": "tcp"}, timeout=10)
    read_log = installation.node.list_running_pods("relay")[0].process.read_output
    with closing(
        SimulatedCamera(f"rtmp://{relay}:1935/live/other", lambda _: np.zeros((64, 64, 3), np.uint8))
    ):
        wait_until(lambda: re.search(r"\[RTMP\].*authentication failed", read_log()), describe_state=read_log)
    assert "publishing to path 'live/other'" not in read_log()


def test_every_series_that_the_rules_and_the_dashboard_read_exists(installation: Installation, drone):
    (dashboard,) = map(
        json.loads, installation.release.get("configmaps", "masthead-dashboard")["data"].values()
    )
    panels = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    (group,) = installation.prometheus.request_api("rules")["groups"]
    queries = [each.replace("$__rate_interval", "1m") for each in panels]
    selectors = set(
        re.findall(r"\w+\{[^}]*\}", " ".join(queries + [rule["query"] for rule in group["rules"]]))
    )
    assert len(selectors) > 15

    def list_empty_queries():
        return [each for each in [*selectors, *queries] if not installation.prometheus.query_values(each)]

    wait_until(lambda: not list_empty_queries(), 60, describe_state=list_empty_queries, interval_s=0.2)
    assert not [rule for rule in group["rules"] if rule["health"] == "err"]


def test_status_and_an_alert_both_report_a_disconnected_source(installation: Installation, drone):
    healthy_output = wait_until(
        lambda: (result := installation.run_status_command()).returncode == 0 and result.stdout,
        60,
        describe_state=installation.run_status_command,
        interval_s=0.2,
    )
    assert re.search(r"^detector +1/1 +- +0 +\d+$", healthy_output, re.MULTILINE)
    assert re.search(r"^drone1 .* looking$", healthy_output, re.MULTILINE)

    drone.close()
    wait_until(
        lambda: installation.prometheus.query_values('ALERTS{alertname="MastheadNotLooking"}'), interval_s=0.2
    )
    result = installation.run_status_command("--json")
    (problem,) = json.loads(result.stdout)["problems"]
    assert (result.returncode, problem["subjects"]) == (3, ["drone1"])
    assert "NOT LOOKING" in problem["cause"]
    assert "aircraft's link" in problem["remedy"]
    with installation.create_client() as client:
        client.remove_stream("drone1")
        wait_until(lambda: not client.streams(), interval_s=0.2)


def test_one_saturated_replica_requests_more_than_the_autoscalers_tolerance(installation: Installation, helm):
    objects = render_chart(helm, {"autoscaling": {"mode": "keda"}})
    triggers = objects["ScaledObject"]["assist"]["spec"]["triggers"]
    (query,) = [each["metadata"]["query"] for each in triggers if each["name"] == "assist_relief"]

    def query_relief(*busy_fractions):
        pods = [
            f'label_replace(vector({fraction}), "pod", "{n}", "", "")'
            for n, fraction in enumerate(busy_fractions)
        ]
        rewritten_query = re.sub(r"masthead_busy_share\{.*?\}", f"({' or '.join(pods)})", query)
        return installation.prometheus.query_values(rewritten_query.replace("[1m]", "[1m:15s]"))

    # The query gives 0 for a release with no series, and for busy replicas that are not saturated.
    assert installation.prometheus.query_values(query) == query_relief(0.85, 0.85) == [0]
    assert query_relief(0.97, 0.1, 0.1) == [4]
    for replicas in 1, 10, 30:
        assert query_relief(0.97, *[0.1] * (replicas - 1))[0] > 1.1 * replicas


def test_hpa_controller_follows_kedas_formula_up_and_down_a_ramp_and_no_id_changes(
    installation: Installation, keda
):
    run_load_ramp(installation, "assist", "60m", VALUES, {"autoscaling": {"mode": "keda"}})
