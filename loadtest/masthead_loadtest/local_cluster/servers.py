"""One Kafka broker and one Redis server."""

import base64
import subprocess
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from masthead_loadtest.local_cluster.process import (
    LOOPBACK,
    BackgroundProcess,
    find_free_port,
    require_free_port,
)
from masthead_loadtest.local_cluster.programs import Programs
from masthead_shared.errors import MastheadError

_JAVA_OPTIONS = [
    "-Xmx512m",
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
]
_SINGLE_NODE_PROPERTIES = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
    "num.network.threads": "1",
    "num.io.threads": "2",
    "metadata.max.idle.interval.ms": "0",
    "log.cleaner.dedupe.buffer.size": "16777216",
    "log.index.size.max.bytes": "1048576",
    "log.segment.bytes": "134217728",
    # A killed broker can register again only after its previous session has timed out.
    "broker.heartbeat.interval.ms": "500",
    "broker.session.timeout.ms": "4000",
}


class Broker(BackgroundProcess):
    """Apache Kafka as a single KRaft node. Its data survives a restart."""

    def __init__(
        self,
        programs: Programs,
        directory: Path,
        port: int | None = None,
        *,
        extra_listeners: Mapping[str, int] | None = None,
        properties: Mapping[str, str] | None = None,
    ) -> None:
        """`extra_listeners` maps each additional security protocol, such as SASL_SSL, to a port."""
        super().__init__(directory, "kafka")
        self.port = port or find_free_port()
        self.address = f"{LOOPBACK}:{self.port}"
        self._java_command = [str(programs.java), *_JAVA_OPTIONS, "-cp", f"{programs.kafka_jars}/*"]
        self._data_directory = directory.resolve() / "kafka-data"
        self._config_path = directory / "kafka.properties"
        ports = {"PLAINTEXT": self.port, **(extra_listeners or {})}
        listeners = ",".join(f"{protocol}://{LOOPBACK}:{port}" for protocol, port in ports.items())
        protocol_map = ",".join(f"{protocol}:{protocol}" for protocol in ports)
        controller = f"{LOOPBACK}:{find_free_port()}"
        self._properties = {
            **_SINGLE_NODE_PROPERTIES,
            "log.dirs": str(self._data_directory),
            "listeners": f"{listeners},CONTROLLER://{controller}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": f"CONTROLLER:PLAINTEXT,{protocol_map}",
            "controller.quorum.voters": f"1@{controller}",
            **(properties or {}),
        }

    def launch(self) -> None:
        require_free_port(self.port)
        lines = [f"{name}={_escape_property_value(value)}\n" for name, value in self._properties.items()]
        self._config_path.write_text("".join(lines))
        if not (self._data_directory / "meta.properties").exists():
            self._format_storage()
        self.start([*self._java_command, "kafka.Kafka", self._config_path])
        self.wait_until_logged("Kafka Server started")

    @property
    def stored_bytes(self) -> int:
        return sum(file.stat().st_size for file in self._data_directory.glob("*/*.log"))

    def _format_storage(self) -> None:
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        options = [f"--cluster-id={cluster_id}", f"--config={self._config_path}"]
        command = [*self._java_command, "kafka.tools.StorageTool", "format", *options]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode:
            raise MastheadError(
                f"{self._data_directory}: cannot be formatted ({result.stderr[:300]}). Delete it."
            )


def _escape_property_value(value: str) -> str:
    """Java reads properties as Latin-1, with \\u escapes of UTF-16 units."""
    return "".join(
        character
        if " " <= character <= "~" and character != "\\"
        else "\\u" + character.encode("utf-16-be").hex(" ", 2).replace(" ", "\\u")
        for character in value
    )


class RedisServer(BackgroundProcess):
    """Redis without persistence, so it is empty after a restart."""

    def __init__(
        self, programs: Programs, directory: Path, port: int | None = None, *, options: Sequence[str] = ()
    ) -> None:
        super().__init__(directory, "redis")
        self.port = port or find_free_port()
        self._command = [
            *(str(programs.redis_server), "--bind", LOOPBACK, "--port", str(self.port)),
            *("--save", "", "--dir", str(directory), *options),
        ]

    def launch(self) -> None:
        require_free_port(self.port)
        self.start(self._command)
        self.wait_until_logged("Ready to accept connections")
