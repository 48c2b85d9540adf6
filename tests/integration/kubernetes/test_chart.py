"""What the chart renders, with no servers."""

import ipaddress
import json
import re
import tomllib
from pathlib import Path

import pytest
import yaml

from masthead.settings import Settings
from masthead_shared.kafka.topics import Topics
from masthead_shared.service_names import STAGES
from tests.integration.kubernetes.external_metrics import compute_desired_replicas
from tests.integration.kubernetes.release import (
    CHART,
    GPU_VALUES,
    SERVICES,
    matches_labels,
    render_chart,
    run_helm_template,
)
from tools.generate_chart_schema import SCHEMA_FILE, generate_schema

KEDA_VALUES = {"autoscaling": {"mode": "keda"}}


def get_pods(objects):
    owners = {**objects["Deployment"], **objects.get("StatefulSet", {}), **objects["Job"]}
    return {name: each["spec"]["template"] for name, each in owners.items()} | objects["Pod"]


def parse_settings(objects) -> Settings:
    """Parse the rendered settings, adding the Kafka credentials that pods get from the environment."""
    values = tomllib.loads(objects["ConfigMap"]["settings"]["data"]["masthead.toml"])
    values["kafka"] |= {"username": "user", "password": "password"}
    return Settings.model_validate(values)


def test_schema_is_current():
    assert SCHEMA_FILE.read_text(encoding="utf-8") == generate_schema(), "run tools/generate_chart_schema.py"


def test_defaults_that_the_templates_repeat_equal_the_settings_defaults():
    text, settings = "".join(file.read_text() for file in CHART.glob("templates/*.*")), Settings()
    assert f'"keyframe_interval_s" {settings.ingest.keyframe_interval_s:g} ' in text
    assert f'"checkpoint_interval_s" {settings.worker.checkpoint_interval_s:g} ' in text
    assert f'"max_streams" {settings.player.max_streams} ' in text
    assert f'"max_held_megabytes" {settings.player.max_held_megabytes:g} ' in text


def test_bundled_redis_has_capacity_for_the_maximum_ingest_replicas(helm):
    def get_max_ingest_replicas(values):
        return render_chart(helm, KEDA_VALUES, values)["ScaledObject"]["ingest"]["spec"]["maxReplicaCount"]

    objects = render_chart(helm)
    player, (redis,) = parse_settings(objects).player, get_pods(objects)["redis"]["spec"]["containers"]
    max_memory_bytes = int(redis["args"][redis["args"].index("--maxmemory") + 1].removesuffix("gb")) * 2**30
    limit_bytes = int(redis["resources"]["limits"]["memory"].removesuffix("Mi")) * 2**20
    assert 1.25e6 * player.max_streams * player.max_held_megabytes <= max_memory_bytes <= limit_bytes / 1.5
    assert get_max_ingest_replicas({}) == 1
    assert get_max_ingest_replicas({"redis": {"bundled": {"maxMemory": "2000mb", "frameShards": 3}}}) == 6
    assert get_max_ingest_replicas({"redis": {"host": "mine"}}) == 12


def test_a_pod_needs_only_the_files_that_its_own_service_reads(helm):
    files = {"ingest": {"live_ca_file": "/absent"}, "fuser": {"zones_file": "/absent"}}
    settings = parse_settings(render_chart(helm, {"settings": files}))
    assert settings.ingest.live_ca_file == settings.fuser.zones_file == Path("/absent")
    assert not re.search("(file|directory)-path", json.dumps(Settings.model_json_schema()))


@pytest.mark.parametrize(
    ("values", "expected_error"),
    [
        ("autoscalling: {mode: keda}", "'autoscalling' not allowed"),
        ("services: {detecter: {}}", "'detecter' not allowed"),
        ("services: {assist: {resources: {limits: {memroy: 1Gi}}}}", "memroy"),
        ("settings: {fuser: {remembr_s: 3}}", "'remembr_s' not allowed"),
        ("settings: {topics: {partitions: 0}}", "/settings/topics/partitions"),
        ("settings: {kafka: {password: secret}}", "'password' not allowed"),
        ("settings: {gateway: {operator_tokens: [secret]}}", "'operator_tokens' not allowed"),
        ("image: {repository: null}", "missing property 'repository'"),
        ("settings: {topics: {replication_factor: 3}}", "the bundled Kafka is one broker"),
        ("settings: {sources: {allowed_hosts: [camera]}}", "networkPolicy.sourceEgress"),
        ("kafka: {tls: {enabled: true}}", "List the brokers in kafka.servers"),
        ("kafka: {servers: ['k:1'], sasl: {mechanism: PLAIN}}", "Set both or neither"),
        ("redis: {host: r, tls: {caSecret: ca}}", "redis.tls names a Secret but is disabled"),
        ("services: {fuser: {replicas: 13}}", "more replicas than settings.topics.partitions"),
        ("{autoscaling: {mode: hpa}, services: {fuser: {replicas: 0}}}", "up from 0"),
        ("autoscaling: {mode: keda, streamsPerReplica: 4}", "streams would wait indefinitely"),
        ("settings: {player: {max_streams: 5}}", "Redis would evict frames"),
        ("services: {ingest: {replicas: 2}}", "Redis would evict frames"),
        ("image: {repository: ''}", "image.repository is not set"),
        ("credentials: {existingSecret: ''}", "every render would generate new credentials"),
        (f"{{gpu: {{enabled: true}}, image: {{tag: '1@sha256:{'a' * 64}'}}}}", "Set gpu.image.tag"),
        ("models: {volume: {emptyDir: {}}}", "would not be used"),
    ],
)
def test_invalid_values_are_rejected_with_the_key_name(helm, values, expected_error):
    result = run_helm_template(helm, yaml.safe_load(values))
    assert result.returncode
    assert expected_error in result.stderr


def test_each_service_has_a_deployment_and_every_container_is_restricted(helm):
    objects = render_chart(helm, {"relay": {"enabled": True}})
    assert objects["Deployment"].keys() == {*SERVICES, "redis", "relay"}
    assert objects["PodDisruptionBudget"].keys() == set(SERVICES)
    assert not {"Role", "RoleBinding", "ClusterRole"} & objects.keys()
    for pod in get_pods(objects).values():
        assert pod["spec"]["automountServiceAccountToken"] is False
        for container in pod["spec"]["containers"] + pod["spec"].get("initContainers", []):
            assert container["securityContext"]["readOnlyRootFilesystem"]
            assert container["resources"]["limits"]["memory"]


def test_user_strings_are_escaped_and_long_names_are_truncated(helm):
    credit, label = 'a "b"\n[grpc]\nallow_unauthenticated = true\n--- {{ .Values }} é', {"team": "no: 1 #"}
    values = {"settings": {"gateway": {"tile_credit": credit}}, "serviceDefaults": {"podAnnotations": label}}
    objects = render_chart(
        helm, values, KEDA_VALUES, {"redis": {"bundled": {"frameShards": 11}}}, name="n" * 53
    )
    assert parse_settings(objects).gateway.tile_credit == credit
    assert label.items() <= get_pods(objects)["fuser"]["metadata"]["annotations"].items()
    assert max(len(each["metadata"]["name"]) for kind in objects.values() for each in kind.values()) <= 63
    assert max(len(f"keda-hpa-{each['metadata']['name']}") for each in objects["ScaledObject"].values()) <= 63


@pytest.mark.parametrize("shared", [True, False])
def test_only_encoder_and_detector_request_a_gpu_and_can_share_one(helm, shared):
    objects = render_chart(helm, GPU_VALUES, {"gpu": {"shared": shared}})
    pods = get_pods(objects)
    on_gpu = {name: pod["spec"] for name, pod in pods.items() if "nvidia" in str(pod)}
    assert on_gpu.keys() == ({"detector"} if shared else {"encoder", "detector"})
    for spec in on_gpu.values():
        (container,) = spec["containers"]
        assert (container["image"], container["args"][-1]) == ("masthead:0.1.0-gpu", "cuda")
        assert container["resources"]["limits"]["nvidia.com/gpu"] == 1
        assert {"runtimeClassName", "nodeSelector", "tolerations"} <= spec.keys()
    for service in SERVICES:
        (pod,) = [
            pod
            for pod in pods.values()
            if matches_labels(objects["Service"][service]["spec"]["selector"], pod)
        ]
        assert service in pod["spec"]["containers"][0]["args"]
    assert not {"kafka", "redis"} & pods.keys()


def test_gpu_pods_have_memory_for_cuda_and_their_own_digest(helm):
    gpu_tag = f"1-gpu@sha256:{'b' * 64}"
    values = {
        "gpu": {"enabled": True, "shared": False, "image": {"tag": gpu_tag}},
        "image": {"tag": f"1@sha256:{'a' * 64}"},
        "services": {"encoder": {"resources": {"limits": {"memory": "5Gi"}}}},
    }
    pods = get_pods(render_chart(helm, values))
    containers = [pods[name]["spec"]["containers"][0] for name in ("detector", "encoder", "tiler")]
    assert [each["resources"]["limits"]["memory"] for each in containers] == ["6Gi", "5Gi", "1Gi"]
    assert containers[0]["image"] == f"masthead:{gpu_tag}"


def test_external_mode_sets_no_replica_count_and_creates_no_autoscaler(helm):
    objects = render_chart(helm, {"autoscaling": {"mode": "external"}})
    assert not {"ScaledObject", "HorizontalPodAutoscaler"} & objects.keys()
    unscaled = {name for name, each in objects["Deployment"].items() if "replicas" in each["spec"]}
    assert unscaled == {"evaluation", "gateway", "redis"}


def test_rendering_is_reproducible(helm):
    assert render_chart(helm) == render_chart(helm)


@pytest.mark.parametrize("mode", ["keda", "hpa"])
def test_autoscalers_range_from_one_to_the_partition_count_and_own_the_replica_count(helm, mode):
    values = {"autoscaling": {"mode": mode}, "settings": {"topics": {"partitions": 5}}}
    objects = render_chart(helm, values, {"redis": {"host": "mine"}})
    kind, suffix = (
        ("ScaledObject", "ReplicaCount") if mode == "keda" else ("HorizontalPodAutoscaler", "Replicas")
    )
    ranges = {
        name: (each["spec"][f"min{suffix}"], each["spec"][f"max{suffix}"])
        for name, each in objects[kind].items()
    }
    assert ranges == {"ingest": (1, 12), **dict.fromkeys(STAGES, (1, 5))}
    assert {
        name for name, each in objects["Deployment"].items() if "replicas" not in each["spec"]
    } == ranges.keys()


def test_formula_scales_with_lag_and_utilization_up_to_the_stream_count(helm):
    scaled = render_chart(helm, KEDA_VALUES)["ScaledObject"]

    def compute_replicas(streams, lag, busy, relief=0):
        metric_values = {"streams": streams, "assist_lag": lag, "assist_busy": busy, "assist_relief": relief}
        return compute_desired_replicas(scaled["assist"], metric_values)

    assert compute_replicas(streams=40, lag=400, busy=0.5) == 1  # up to date, with two seconds uncommitted
    assert compute_replicas(streams=40, lag=500, busy=0.5) == 5
    assert compute_replicas(streams=40, lag=200, busy=2.4) == 4  # shedding hides the lag
    assert compute_replicas(streams=40, lag=200, busy=1.2, relief=4) == 4
    assert compute_replicas(streams=2, lag=5000, busy=2, relief=3) == 2
    assert compute_replicas(streams=0, lag=5000, busy=0) == 0
    assert compute_desired_replicas(scaled["ingest"], {"streams": 12}) == 4


def test_keda_reads_the_services_topics_with_their_credentials(helm):
    values = {"kafka": {"tls": {"clientSecret": "mine"}}, "settings": {"cluster": {"prefix": "coast"}}}
    objects = render_chart(helm, GPU_VALUES, values)
    settings, topics = parse_settings(objects), Topics(parse_settings(objects))
    triggers = [each for scaled in objects["ScaledObject"].values() for each in scaled["spec"]["triggers"]]
    kafka = [each["metadata"] for each in triggers if each["type"] == "kafka"]
    subscriptions = {(each["topic"], each["consumerGroup"]) for each in kafka}
    assert subscriptions == {
        (topics.get_segment_topic(stage), topics.get_consumer_group(stage)) for stage in STAGES
    }
    assert {each["scaleToZeroOnInvalidOffset"] for each in kafka} == {"true"}
    connections = {(each["bootstrapServers"], each["sasl"], each["tls"]) for each in kafka}
    assert connections == {(settings.kafka.servers, "scram_sha512", "enable")}
    references = objects["TriggerAuthentication"]["kafka"]["spec"]["secretTargetRef"]
    assert {each["parameter"]: f"{each['name']}/{each['key']}" for each in references} == {
        "username": "masthead-kafka/username",
        "password": "masthead-kafka/password",
        "ca": "masthead-kafka/ca.crt",
        "cert": "mine/tls.crt",
        "key": "mine/tls.key",
    }


def is_connection_allowed(objects, source, target, port):
    """Evaluate the NetworkPolicies. An endpoint is a component, `in NAMESPACE` or an external IP address."""
    pods = get_pods(objects)

    def matches_peer(peer, endpoint):
        if "ipBlock" in peer:
            return endpoint[0].isdigit() and ipaddress.ip_address(endpoint) in ipaddress.ip_network(
                peer["ipBlock"]["cidr"]
            )
        if "namespaceSelector" in peer:
            return endpoint == f"in {peer['namespaceSelector']['matchLabels']['kubernetes.io/metadata.name']}"
        labels = peer["podSelector"].get("matchLabels", {})
        return (
            matches_labels(labels, pods[endpoint])
            if endpoint in pods
            else endpoint == "in coast" and not labels
        )

    def is_direction_allowed(endpoint, direction, key, other):
        policies = [
            each["spec"] for each in objects["NetworkPolicy"].values() if matches_peer(each["spec"], endpoint)
        ]
        return not policies or any(
            {"port": port} in ({"port": each["port"]} for each in rule.get("ports", [{"port": port}]))
            and (key not in rule or any(matches_peer(peer, other) for peer in rule[key]))
            for policy in policies
            for rule in policy.get(direction, [])
        )

    return is_direction_allowed(source, "egress", "to", target) and is_direction_allowed(
        target, "ingress", "from", source
    )


def test_network_policies_allow_what_the_release_needs_and_no_more(helm):
    objects = render_chart(
        helm, KEDA_VALUES, {"relay": {"enabled": True}, "redis": {"bundled": {"frameShards": 1}}}
    )
    endpoints = [*get_pods(objects), "in coast", "in keda", "in monitoring", "in other", "203.0.113.9"]

    def list_allowed_sources(target, port):
        return {source for source in endpoints if is_connection_allowed(objects, source, target, port)}

    assert list_allowed_sources("kafka", 9092) == {*SERVICES, "topics", "in keda"}
    assert (
        list_allowed_sources("redis", 6379) == list_allowed_sources("redis-frames-0", 6379) == set(SERVICES)
    )
    assert list_allowed_sources("ingest", 50051) == {"selftest", "in coast"}
    assert list_allowed_sources("fuser", 50051) == list_allowed_sources("gateway", 8080) == {"in coast"}
    assert list_allowed_sources("assist", 9464) == {"in monitoring"}
    assert list_allowed_sources("relay", 8554) == {"ingest"}
    assert "203.0.113.9" in list_allowed_sources("relay", 1935)
    assert not list_allowed_sources("203.0.113.9", 443) & get_pods(objects).keys()
    assert (
        list_allowed_sources("in other", 53)
        == list_allowed_sources("in openshift-dns", 5353)
        == set(endpoints)
    )


def test_network_policies_open_for_what_is_configured(helm):
    values = {
        "console": {"ingress": {"enabled": True, "host": "watch.example"}},
        "redis": {"frameServers": ["frames:7000"]},
        "settings": {"cot": {"destination": "tcp://tak:8087"}},
        "networkPolicy": {"sourceEgress": [{"to": [{"ipBlock": {"cidr": "10.1.0.0/16"}}]}]},
    }
    objects = render_chart(helm, GPU_VALUES, values)

    def list_allowed_sources(target, port):
        return {
            source for source in get_pods(objects) if is_connection_allowed(objects, source, target, port)
        }

    services = set(SERVICES) - {"encoder"}
    assert list_allowed_sources("in kafka", 9093) == {*services, "topics"}
    assert list_allowed_sources("in redis", 6379) == list_allowed_sources("in redis", 7000) == services
    assert (list_allowed_sources("10.1.2.3", 554), list_allowed_sources("10.9.2.3", 8087)) == (
        {"ingest"},
        {"gateway"},
    )
    assert is_connection_allowed(objects, "in edge", "gateway", 8080)
    assert not is_connection_allowed(objects, "in edge", "ingest", 50051)
