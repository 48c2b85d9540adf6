"""Helm against a real API server. The pods are admitted, and stay pending."""

import pytest
import yaml

from masthead_loadtest.polling import wait_until
from tests.integration.kubernetes.release import CHART, GPU_VALUES, IMAGE_VALUES, get_component, merge_values

ALL_FEATURES_VALUES = {
    "autoscaling": {"mode": "hpa"},
    "console": {
        "existingSecret": "console",
        "ingress": {
            "enabled": True,
            "host": "watch.example",
            "tlsSecret": "console-tls",
            "className": "edge",
        },
    },
    "grpc": {"tls": {"existingSecret": "grpc-tls"}, "service": {"type": "LoadBalancer"}},
    "gpu": {"enabled": True, "shared": False},
    "models": {"volume": {"persistentVolumeClaim": {"claimName": "models"}}},
    "monitoring": {"serviceMonitor": True, "alertRules": True, "dashboard": True, "labels": {"release": "7"}},
    "networkPolicy": {"sourceEgress": [{"to": [{"ipBlock": {"cidr": "10.1.0.0/16"}}]}]},
    "redis": {"bundled": {"frameShards": 2}},
    "relay": {"enabled": True, "service": {"loadBalancerSourceRanges": ["10.2.0.0/16"]}},
    "settings": {
        "cot": {"destination": "tls://tak.example:8089"},
        "detector": {"model": "/models/mine"},
        "sources": {"allowed_hosts": ["10.1.0.0/16"]},
    },
}


def get_settings_checksums(release):
    templates = [each["spec"]["template"]["metadata"] for each in release.list("deployments")]
    return {each.get("annotations", {}).get("checksum/settings") for each in templates} - {None}


@pytest.mark.parametrize(
    "values", [{}, GPU_VALUES, ALL_FEATURES_VALUES], ids=["default", "gpu", "everything"]
)
def test_values_install_upgrade_and_roll_back_without_a_warning_and_keep_credentials(
    release, values, request
):
    if values is GPU_VALUES:
        request.getfixturevalue("keda")
    manifests = release.run_helm(
        "template", CHART, "--dry-run=server", "--values", "-", stdin=yaml.safe_dump(IMAGE_VALUES | values)
    )
    strict_flags = ["--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename", "-"]
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "masthead"}}
    release.control_plane.request_api(
        "POST", release.get_api_path("serviceaccounts"), account
    )  # The test pod requires it.
    release.control_plane.run("kubectl", "apply", "--server-side", *strict_flags, stdin=manifests)
    release.control_plane.request_api("DELETE", release.get_api_path("serviceaccounts", "masthead"))

    notes = release.deploy(values)
    credentials, (initial_checksum,) = release.read_secret(), get_settings_checksums(release)
    owners = [each for kind in ("deployments", "statefulsets", "jobs") for each in release.list(kind)]
    wait_until(
        lambda: set(map(get_component, release.list("pods"))) == set(map(get_component, owners)),
        interval_s=0.2,
    )
    unprotected_text = notes + str([release.list("configmaps"), owners])
    secrets = [value for key, value in credentials.items() if key != "kafka-username"]
    assert len(set(secrets)) == 10
    assert not [each for each in secrets if each in unprotected_text]

    release.deploy(
        merge_values(values, {"settings": {"cluster": {"log_level": "debug"}}, "image": {"tag": "next"}})
    )
    assert initial_checksum not in get_settings_checksums(release)
    assert release.read_secret() == credentials

    release.run_helm("rollback", 1)
    assert get_settings_checksums(release) == {initial_checksum}
    assert release.read_secret() == credentials


def test_upgrade_and_rollback_preserve_the_autoscaled_replica_count(release, keda):
    release.deploy(GPU_VALUES)
    release.control_plane.request_api(
        "PATCH", release.get_api_path("deployments", "masthead-assist/scale"), {"spec": {"replicas": 7}}
    )
    release.deploy(GPU_VALUES, {"image": {"tag": "next"}})
    release.run_helm("rollback", 1)
    assert release.get("deployments", "masthead-assist")["spec"]["replicas"] == 7

    fixed_replica_values = merge_values(GPU_VALUES, {"autoscaling": {"mode": "none"}})
    release.deploy(fixed_replica_values, flags=["--force-conflicts"])
    assert release.get("deployments", "masthead-assist")["spec"]["replicas"] == 2


def test_misspelled_value_installs_nothing(release):
    error_output = release.run_helm(
        "install", CHART, "--set", "services.detector.replica=2", expect_success=False
    )
    assert "'replica' not allowed" in error_output
    assert not release.list("deployments")
