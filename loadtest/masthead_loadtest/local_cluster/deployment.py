"""Services on local servers under a unique `cluster.prefix`, for tests and benchmarks."""

import signal
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from masthead.settings import Settings
from masthead_ingest.cluster.registry import StreamRegistry
from masthead_loadtest.local_cluster.process import LOOPBACK
from masthead_loadtest.local_cluster.programs import DEFAULT_CACHE_DIRECTORY, fetch_programs
from masthead_loadtest.local_cluster.servers import Broker, RedisServer
from masthead_loadtest.local_cluster.services import ServiceProcess, SettingsLayer, merge_layers
from masthead_loadtest.polling import wait_until
from masthead_shared.connection import ClusterConnection
from masthead_shared.kafka.feed import Feed, PublishedMessage
from masthead_shared.v1.alerts_pb2 import Alert
from masthead_shared.v1.dead_letter_pb2 import DeadLetter
from masthead_shared.v1.streams_pb2 import STREAM_STATE_ENDED, StreamRecord, StreamStatus
from masthead_shared.v1.tracks_pb2 import TrackUpdate


class Deployment:
    def __init__(
        self, broker: Broker, redis: RedisServer, directory: Path, settings: SettingsLayer | None = None
    ) -> None:
        self.broker, self.redis, self.directory = broker, redis, directory
        base_layer: SettingsLayer = {
            "cluster": {"prefix": f"local-{uuid.uuid4().hex[:8]}", "connect_timeout_s": 90},
            "gateway": {"port": 0},
            "grpc": {"port": 0},
            "kafka": {"servers": broker.address},
            "redis": {"host": LOOPBACK, "port": redis.port},
            "topics": {"partitions": 2},
        }
        self.settings_layer = merge_layers(base_layer, settings or {})
        self.settings = Settings.model_validate(self.settings_layer)
        self.cluster = ClusterConnection(self.settings)
        self.registry = StreamRegistry(self.cluster)
        self.processes: list[ServiceProcess] = []
        self.messages: list[PublishedMessage] = []
        """Every published message that has been collected, without duplicates."""
        self._feed = Feed(self.cluster, (TrackUpdate, Alert, StreamStatus, DeadLetter), start="earliest")

    def create_process(self, *services: str, settings: SettingsLayer | None = None) -> ServiceProcess:
        """Create a process for `services` without starting it."""
        name = f"{len(self.processes)}-{'-'.join(services)}"
        self.processes.append(
            ServiceProcess(self.directory, name, services, merge_layers(self.settings_layer, settings or {}))
        )
        return self.processes[-1]

    def start_services(
        self, *groups: Sequence[str], settings: SettingsLayer | None = None
    ) -> list[ServiceProcess]:
        """Start one process for each group of services, and wait until all are serving."""
        processes = [self.create_process(*group, settings=settings) for group in groups]
        for process in processes:
            process.launch(wait=False)
        for process in processes:
            process.wait_until_serving()
        return processes

    def add_stream(self, video: Path, stream: str, *, paced: bool = False) -> StreamRecord:
        return self.registry.add_stream(
            StreamRecord(stream=stream, location=str(video.resolve()), paced=paced)
        )

    def list_messages[T: PublishedMessage](
        self, message_type: type[T], run: StreamRecord | None = None
    ) -> list[T]:
        messages = [message for message in self.messages if isinstance(message, message_type)]
        return [message for message in messages if run is None or _get_run_id(message) == run.run_id]

    def wait_until[T](self, get_value: Callable[[], T | None], timeout_s: float = 180) -> T:
        """Collect published messages until `get_value` returns a truthy value, and return that value."""

        def poll_feed() -> T | None:
            if not (value := get_value()):
                self.messages += self._feed.poll(0.2)
            return value

        return wait_until(poll_feed, timeout_s, describe_state=self._describe_state, interval_s=0)

    def catch_up(self) -> None:
        self.messages += self._feed.catch_up()

    def wait_for_end(self, run: StreamRecord, timeout_s: float = 180) -> StreamStatus:
        end_statuses = self.wait_until(
            lambda: [
                status
                for status in self.list_messages(StreamStatus, run)
                if status.state == STREAM_STATE_ENDED
            ],
            timeout_s,
        )
        self.catch_up()
        return end_statuses[0]

    def close(self) -> None:
        for process in self.processes:
            process.stop(signal.SIGKILL)
        self._feed.close()
        self.registry.close()
        self.cluster.close()

    def _describe_state(self) -> str:
        statuses = {status.stream: status.detail for status in self.list_messages(StreamStatus)}
        return f"Last statuses: {statuses}. Logs are in {self.directory}."


@contextmanager
def open_local_deployment(cache_directory: Path = DEFAULT_CACHE_DIRECTORY) -> Iterator[Deployment]:
    """Yield a deployment on its own Kafka and Redis servers, which are killed on exit."""
    programs = fetch_programs(cache_directory)
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker, redis = Broker(programs, directory), RedisServer(programs, directory)
        for server in broker, redis:
            stack.callback(server.stop, signal.SIGKILL)
            server.launch()
        yield stack.enter_context(closing(Deployment(broker, redis, directory)))


def _get_run_id(message: PublishedMessage) -> str:
    return message.header.run_id if isinstance(message, TrackUpdate | Alert) else message.run_id
