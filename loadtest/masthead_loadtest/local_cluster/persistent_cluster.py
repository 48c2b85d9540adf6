"""A local cluster whose processes outlive the command that started them, and whose data outlives both."""

import secrets
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from masthead_loadtest.local_cluster.process import BackgroundProcess
from masthead_loadtest.local_cluster.programs import Programs
from masthead_loadtest.local_cluster.servers import Broker, RedisServer
from masthead_loadtest.local_cluster.services import ALL_SERVICES, ServiceProcess, SettingsLayer, merge_layers

_PROCESS_NAMES = ("services", "redis", "kafka")
"""In shutdown order."""


@dataclass(frozen=True)
class PersistentCluster:
    directory: Path
    kafka_port: int = 9092
    redis_port: int = 6379
    service_names: Sequence[str] = (*ALL_SERVICES, "gateway")
    settings: SettingsLayer = field(default_factory=dict)

    def start_processes(self, programs: Programs) -> tuple[Broker, RedisServer, ServiceProcess]:
        """Start the processes that are not running. If one fails, only those started here are stopped."""
        broker = Broker(programs, self.directory, self.kafka_port)
        redis = RedisServer(programs, self.directory, self.redis_port)
        base_layer: SettingsLayer = {
            "cluster": {"encryption_key": self._load_encryption_key()},
            "gateway": {"port": 0},
            "kafka": {"servers": broker.address},
            "redis": {"port": redis.port},
            "topics": {"partitions": 4},
        }
        settings = merge_layers(base_layer, self.settings)
        services = ServiceProcess(self.directory, "services", self.service_names, settings)
        with ExitStack() as rollback:
            for process in broker, redis, services:
                if process.process is None:
                    rollback.callback(process.stop)
                    process.launch()
            rollback.pop_all()
        return broker, redis, services

    def stop_processes(self) -> None:
        for name in _PROCESS_NAMES:
            BackgroundProcess(self.directory, name).stop()

    def delete_data(self) -> None:
        self.stop_processes()
        shutil.rmtree(self.directory)

    def _load_encryption_key(self) -> str:
        """Generate the key on first use, so that live streams resume after a restart."""
        path = self.directory / "encryption-key"
        path.touch(mode=0o600)
        if not path.read_text():
            path.write_text(secrets.token_urlsafe(32))
        return path.read_text()
