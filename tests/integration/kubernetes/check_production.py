"""The production values on the CPU, with servers that require TLS and passwords: `make test-kubernetes`."""

import subprocess
from contextlib import closing
from threading import Event

import pytest
from kafka.admin import ScramMechanism, UserScramCredentialUpsertion

from masthead.settings import Settings
from masthead_loadtest.local_cluster.process import find_free_port
from masthead_loadtest.local_cluster.servers import RedisServer
from masthead_loadtest.polling import wait_until
from masthead_loadtest.selftest import run_selftest
from masthead_shared.errors import MastheadError
from masthead_shared.kafka.clients import create_admin_client
from tests.integration.cluster.conftest import broker, programs  # noqa: F401 (fixtures)
from tests.integration.kubernetes.installation import Installation, start_installation
from tests.integration.kubernetes.load_ramp import RAMP_VALUES, run_load_ramp
from tests.integration.kubernetes.release import GPU_VALUES


def create_tls_secret(address, directory):
    request = (
        f"req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=ingest -addext subjectAltName=IP:{address}"
    )
    files = ["-out", directory / "grpc.crt", "-keyout", directory / "grpc.key"]
    subprocess.run(["openssl", *request.split(), *files], check=True, capture_output=True)
    certificate, key = ((directory / name).read_text() for name in ("grpc.crt", "grpc.key"))
    return {"ca.crt": certificate, "tls.crt": certificate, "tls.key": key}


@pytest.fixture
def installation(control_plane, tmp_path):
    with start_installation(control_plane, tmp_path / "site") as installation:
        yield installation


@pytest.fixture
def external_servers(installation: Installation, broker, programs, certificate, tmp_path):  # noqa: F811
    """Helm values for an external Kafka and Redis, whose Secrets are already created."""
    usernames_by_secret = {"masthead-kafka": "services", "kafka-admin": "admin"}
    with closing(
        create_admin_client(Settings.model_validate({"kafka": {"servers": broker.address}}))
    ) as admin:
        for user in usernames_by_secret.values():
            credential = UserScramCredentialUpsertion(user, ScramMechanism.SCRAM_SHA_512, f"{user}-5ecret")
            admin.alter_user_scram_credentials([credential])
    certificate_file, key, port = certificate.file, certificate.key_file, find_free_port()
    files = {
        "ca.crt": certificate_file.read_text(),
        "tls.crt": certificate_file.read_text(),
        "tls.key": key.read_text(),
    }
    for name, user in usernames_by_secret.items():
        installation.release.add_secret(name, files | {"username": user, "password": f"{user}-5ecret"})
    installation.release.add_secret("masthead-redis", files | {"password": "redis-5ecret"})
    options = (
        f"--port 0 --tls-port {port} --tls-cert-file {certificate_file} --tls-key-file {key} "
        f"--tls-ca-cert-file {certificate_file}"
    )
    redis = RedisServer(programs, tmp_path, port, options=[*options.split(), "--requirepass", "redis-5ecret"])
    redis.launch()
    yield {
        "kafka": {"servers": [broker.secure_address], "adminSecret": "kafka-admin"},
        "redis": {"host": "127.0.0.1", "port": port, "tls": {"clientSecret": "masthead-redis"}},
        "settings": {"topics": {"partitions": 2, "replication_factor": 1}},
    }
    redis.stop()


def test_production_values_run_over_tls_and_helm_test_fails_without_tracks(
    installation: Installation, keda, external_servers
):
    installation.release.add_secret("console", {"viewer-tokens": '["ana:0123456789abcdef"]'})
    installation.release.add_secret(
        "grpc", create_tls_secret(installation.node.get_address("ingest"), installation.directory.parent)
    )
    values = [
        GPU_VALUES,
        external_servers,
        {"grpc": {"tls": {"existingSecret": "grpc"}}, "console": {"existingSecret": "console"}},
        {"serviceDefaults": {"replicas": 1, "resources": {"requests": {"cpu": "100m"}}}},
    ]
    installation.deploy(*values)
    assert not any(pod.restart_count for pod in installation.node.list_running_pods())
    assert "Passed" in installation.run_helm_test()

    confirmation_settings = ["CONFIRM_S", "CONFIRM_UNKNOWN_S", "CONFIRM_WHITE_S"]
    variables = [{"name": f"MASTHEAD_FUSER__{name}", "value": "60"} for name in confirmation_settings]
    (previous_fuser,) = installation.node.list_running_pods("fuser")
    installation.deploy(*values, {"services": {"fuser": {"env": variables}}})
    wait_until(lambda: not previous_fuser.is_alive())
    assert "no track followed" in installation.run_helm_test(expect_success=False)


def test_selftest_times_out_on_a_stalled_pipeline_and_names_the_stage(installation: Installation):
    installation.deploy({"settings": {"topics": {"partitions": 1}}, "services": {"scorer": {"replicas": 0}}})
    with installation.create_client() as client:
        with pytest.raises(MastheadError, match=r"Only 0 .*waiting for the scorer"):
            run_selftest(client, 15, Event())
        assert all(each.record.removed for each in client.streams())


def test_plain_hpa_follows_lag_up_and_down_a_ramp_and_no_id_changes(installation: Installation):
    run_load_ramp(
        installation,
        "detector",
        "120m",
        RAMP_VALUES,
        {"autoscaling": {"mode": "hpa", "hpa": {"metrics": "external"}}},
    )
