"""TLS and passwords, against servers that require them."""

import json
import urllib.request
from contextlib import closing

import pytest
from kafka.admin import ScramMechanism, UserScramCredentialUpsertion

from masthead.settings import Settings
from masthead_loadtest.local_cluster.process import find_free_port
from masthead_loadtest.local_cluster.servers import RedisServer
from masthead_loadtest.local_cluster.services import ALL_SERVICES, merge_layers
from masthead_shared.connection import ClusterConnection
from masthead_shared.errors import MastheadError
from masthead_shared.kafka.clients import create_admin_client
from masthead_shared.redis.client import connect_redis
from masthead_shared.v1.tracks_pb2 import TrackUpdate
from tests.support.certificates import create_certificate_chain


@pytest.fixture(scope="module")
def secure_settings(programs, broker, certificate, tmp_path_factory):
    """Settings for the broker's secure port and a Redis that requires TLS, a certificate and a password."""
    port, password = find_free_port(), "redis-5ecret"
    options = {
        "--port": 0,
        "--tls-port": port,
        "--tls-cert-file": certificate.file,
        "--tls-key-file": certificate.key_file,
        "--tls-ca-cert-file": certificate.file,
        "--requirepass": password,
    }
    arguments = [str(part) for option in options.items() for part in option]
    redis = RedisServer(programs, tmp_path_factory.mktemp("secure-redis"), port, options=arguments)
    redis.launch()
    tls = {"tls": True, "tls_ca_file": str(certificate.file)}
    yield {
        "kafka": {"servers": broker.secure_address, "sasl_mechanism": "PLAIN", **broker.login, **tls},
        "redis": {
            "port": port,
            "password": password,
            "tls_certificate_file": str(certificate.with_key),
            **tls,
        },
    }
    redis.stop()


def test_services_work_over_tls_with_passwords_and_log_json_without_them(deploy, secure_settings, flight):
    deployment = deploy(**secure_settings)
    login = {"username": "pilot", "password": "scram-5ecret"}
    with closing(create_admin_client(deployment.settings)) as admin:
        user = UserScramCredentialUpsertion(
            login["username"], ScramMechanism.SCRAM_SHA_512, login["password"]
        )
        admin.alter_user_scram_credentials([user])
    settings = {"kafka": {"sasl_mechanism": "SCRAM-SHA-512", **login}, "cluster": {"log_level": "debug"}}
    (process,) = deployment.start_services(ALL_SERVICES, settings=settings)
    run = deployment.add_stream(flight, "north", paced=True)
    deployment.wait_until(
        lambda: any(update.frames_analysed for update in deployment.list_messages(TrackUpdate, run))
    )

    listening = [each for each in process.process.net_connections() if each.status == "LISTEN"]
    assert {each.laddr.ip.removeprefix("::ffff:") for each in listening} == {"127.0.0.1"}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    page = opener.open(f"http://127.0.0.1:{process.metrics_port}/metrics").read().decode()
    for name in (
        "lag_segments",
        "frame_age_seconds_count",
        "stage_seconds_count",
        "busy_share",
        "shed_frames_total",
    ):
        assert f'masthead_{name}{{service="detector"}}' in page

    process.stop()
    assert process.exit_code == 0
    assert "5ecret" not in process.read_output()
    lines = [json.loads(line) for line in process.read_output().splitlines()]
    assert any(line.get("run_id") == run.run_id for line in lines)


@pytest.mark.parametrize(
    ("section", "overrides"),
    [
        ("kafka", {"password": "wrong-5ecret"}),
        ("kafka", {"tls_ca_file": None}),
        ("kafka", {"tls_ca_file": "missing.pem"}),
        ("redis", {"password": "wrong-5ecret"}),
        ("redis", {"tls_ca_file": None}),
        ("redis", {"host": "localhost"}),  # not the certificate's name
    ],
)
def test_wrong_password_or_an_untrusted_server_is_refused_in_one_line(secure_settings, section, overrides):
    settings = Settings.model_validate(
        merge_layers(secure_settings, {"cluster": {"connect_timeout_s": 2}, section: overrides})
    )
    with pytest.raises(MastheadError, match=rf"in \[{section}\]") as raised:
        ClusterConnection(settings) if section == "kafka" else connect_redis(settings.redis, timeout_s=0)
    assert "5ecret" not in str(raised.value)
    assert "\n" not in str(raised.value)


def test_kafka_trusts_a_private_ca_and_verifies_the_host_name(broker):
    def create_settings(host, timeout_s):
        servers = f"{host}:{broker.private_ca_port}"
        return Settings(
            kafka={"servers": servers, "tls": True, "tls_ca_file": broker.private_ca_file},
            cluster={"connect_timeout_s": timeout_s},
        )

    with closing(create_admin_client(create_settings("127.0.0.1", timeout_s=30))) as admin:
        assert admin.describe_cluster()["brokers"]
    with pytest.raises(MastheadError, match=r"in \[kafka\]"):
        ClusterConnection(create_settings("localhost", timeout_s=1))


def test_redis_trusts_only_a_private_ca_and_verifies_the_host_name(
    programs, certificate, tmp_path, monkeypatch
):
    chain, port = create_certificate_chain(tmp_path), find_free_port()
    options = ["--port", "0", "--tls-port", str(port), "--tls-auth-clients", "no"]
    options += ["--tls-cert-file", str(chain.server_file), "--tls-key-file", str(chain.server_file)]
    server = RedisServer(programs, tmp_path, port, options=options)
    server.launch()
    try:
        settings = Settings(redis={"port": port, "tls": True, "tls_ca_file": chain.ca_file}).redis
        with connect_redis(settings, timeout_s=5) as client:
            assert client.ping()
        with pytest.raises(MastheadError, match="Hostname mismatch"):
            connect_redis(settings.model_copy(update={"host": "localhost"}), timeout_s=0)
        monkeypatch.setenv("SSL_CERT_FILE", str(chain.ca_file))  # the system's trust store
        connect_redis(settings.model_copy(update={"tls_ca_file": None}), timeout_s=5).close()
        with pytest.raises(MastheadError, match="certificate verify failed"):
            connect_redis(settings.model_copy(update={"tls_ca_file": certificate.file}), timeout_s=0)
    finally:
        server.stop()
