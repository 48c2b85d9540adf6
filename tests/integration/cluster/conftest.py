"""One real Kafka broker and one real Redis for the session. Each test has its own prefix on them."""

from pathlib import Path

import pytest

import masthead
from masthead_loadtest.benchmarks.inputs import get_looped_video
from masthead_loadtest.local_cluster.deployment import Deployment
from masthead_loadtest.local_cluster.process import find_free_port
from masthead_loadtest.local_cluster.programs import fetch_programs
from masthead_loadtest.local_cluster.servers import Broker, RedisServer
from masthead_loadtest.local_cluster.services import merge_layers
from masthead_loadtest.simulator.flight import Flight
from masthead_loadtest.simulator.recording import write_flight
from masthead_loadtest.simulator.scenario import Scenario
from tests.integration.cluster.comparison import normalize_messages
from tests.support.certificates import create_certificate_chain

FAST_FAILOVER = {
    "kafka": {"session_timeout_s": 4},
    "player": {"lease_s": 4},
    "worker": {"checkpoint_interval_s": 0.5},
}


@pytest.fixture(scope="session")
def programs():
    return fetch_programs(Path(__file__).parents[3] / ".cache")


@pytest.fixture(scope="session")
def broker(programs, certificate, tmp_path_factory):
    """Listens in plain text, with TLS and SASL (`.secure_address`, `.login`), and with a certificate from a
    private CA (`.private_ca_port`, `.private_ca_file`)."""
    chain = create_certificate_chain(tmp_path_factory.mktemp("kafka-chain"))
    port, login = find_free_port(), {"username": "watch", "password": "kafka-5ecret"}
    modules = "org.apache.kafka.common.security"
    scram = f"{modules}.scram.ScramLoginModule required;"
    plain = f'{modules}.plain.PlainLoginModule required user_{login["username"]}="{login["password"]}";'
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": str(certificate.with_key),
        "listener.name.ssl.ssl.keystore.location": str(chain.server_file),
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": plain,
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
    }
    directory = tmp_path_factory.mktemp("kafka")
    listeners = {"SASL_SSL": port, "SSL": find_free_port()}
    server = Broker(programs, directory, extra_listeners=listeners, properties=properties)
    server.private_ca_port, server.private_ca_file = listeners["SSL"], chain.ca_file
    server.secure_address, server.login = f"127.0.0.1:{port}", login
    server.launch()
    yield server
    server.stop(timeout_s=0)


@pytest.fixture(scope="session")
def redis_server(programs, tmp_path_factory):
    server = RedisServer(programs, tmp_path_factory.mktemp("redis"))
    server.launch()
    yield server
    server.stop()


@pytest.fixture
def deploy(broker, redis_server, tmp_path):
    """A factory of Deployments, from settings by section. Their processes stop when the test ends."""
    deployments = []

    def create_deployment(**settings):
        deployments.append(
            Deployment(broker, redis_server, tmp_path / "logs", merge_layers(FAST_FAILOVER, settings))
        )
        return deployments[-1]

    yield create_deployment
    for server in broker, redis_server:
        if server.process is None:  # a test failed while the server was stopped
            server.launch()
    for deployment in deployments:
        deployment.close()


@pytest.fixture(scope="session")
def flight(tmp_path_factory):
    """A simulated video of 300 frames in 20 s."""
    scenario = Scenario(
        seed=1, width=640, height=360, fps=15, duration_s=20, swimmers=3, boats=1, floats=0, odd_objects=0
    )
    return write_flight(Flight(scenario), tmp_path_factory.mktemp("flight") / "flight")


@pytest.fixture(scope="session")
def long_flight(flight):
    """The flight looped for ten minutes, for a paced stream that outlasts its test."""
    return get_looped_video(flight, 30)


@pytest.fixture(scope="session")
def embedded(flight):
    """The normalized updates and alerts of an embedded run of the flight."""
    updates, alerts = normalize_messages(masthead.messages(flight))
    assert alerts
    assert sum(len(event.points) for update in updates for event in update.events) > 300
    return updates, alerts
