"""One ingest replica: claims its quota of the streams, renews their leases and reports their status."""

import logging
import math
import time
from contextlib import closing, suppress
from threading import Event, Thread

from kafka.errors import AuthorizationError, KafkaError, KafkaTimeoutError
from redis import RedisError

from masthead_ingest.cluster.leases import LeaseStore
from masthead_ingest.cluster.registry import StreamRegistry
from masthead_ingest.cluster.status import StatusReporter
from masthead_ingest.cluster.stream_worker import StreamWorker
from masthead_ingest.settings import IngestSettings
from masthead_ingest.uploads.cache import UploadCache
from masthead_shared.connection import ClusterConnection
from masthead_shared.observability import metrics
from masthead_shared.v1.streams_pb2 import StreamRecord

_TICK_S = 0.5
_GRACE_PERIOD_S = 1.5 * _TICK_S
"""After Redis restarts empty, owners have this long to renew their leases before any is claimed."""
_log = logging.getLogger(__name__)


class IngestReplica:
    name = "ingest"

    def __init__(
        self,
        cluster: ClusterConnection,
        registry: StreamRegistry,
        settings: IngestSettings,
        uploads: UploadCache,
    ) -> None:
        self._uploads, self._polled_registry = uploads, StreamRegistry(cluster)
        self._cluster, self._registry, self._settings = cluster, registry, settings
        self._leases, self._producer = LeaseStore(cluster), cluster.create_producer()
        self._workers: dict[str, tuple[StreamWorker, Thread]] = {}
        self._waiting: dict[str, StatusReporter] = {}
        self._replica_count, self._claim_from_s = 1, math.inf
        self._last_tick_s = -math.inf
        self._registered_s = self._synchronized_s = -math.inf
        """When Redis last found this replica unknown, and when the last consistent registry read began."""
        self._fatal_error: BaseException | None = None

    @property
    def healthy(self) -> bool:
        return time.monotonic() - self._last_tick_s < self._cluster.settings.worker.stuck_after_s

    def run(self, stop: Event) -> None:
        """Reading the registry can block on Kafka, so a separate thread does it and leases do not expire."""
        claim_thread = Thread(target=self._run_claim_loop, args=[stop], name="ingest claims", daemon=True)
        claim_thread.start()
        while not stop.is_set():
            self._renew_leases_and_report()
            if self._fatal_error:
                raise self._fatal_error
            stop.wait(_TICK_S)
        with suppress(RedisError):
            self._leases.deregister_replica()
        self._halt_workers(keep=set())
        claim_thread.join()
        for thread in self._halt_workers(keep=set()):  # Again, for any run that was being claimed.
            thread.join()

    def _halt_workers(self, *, keep: set[str]) -> list[Thread]:
        halted = [entry for run_id, entry in list(self._workers.items()) if run_id not in keep]
        for worker, _ in halted:
            worker.halted.set()
        return [thread for _, thread in halted]

    def _renew_leases_and_report(self) -> None:
        self._last_tick_s = time.monotonic()
        workers = [worker for worker, _ in list(self._workers.values()) if not worker.halted.is_set()]
        can_publish = self._is_producer_idle()
        try:
            self._registry.cipher.synchronize_keys()
            is_new, self._replica_count = self._leases.send_heartbeat()
            if is_new:
                self._registered_s = time.monotonic()
                self._claim_from_s = self._registered_s + _GRACE_PERIOD_S
            # Its leases have lapsed, so another replica may have ended its runs. No status may follow ENDED.
            can_publish &= self._synchronized_s >= self._registered_s
            for worker in workers:
                if not self._leases.acquire_lease(worker.record.run_id):
                    worker.halted.set()
                elif can_publish and not worker.halted.is_set():
                    worker.status.report_progress(
                        self._producer, self._cluster.progress_store.get_progress(worker.record.run_id)
                    )
        except RedisError:
            self._claim_from_s = time.monotonic() + 2 * _GRACE_PERIOD_S
            for worker in workers if can_publish else []:
                worker.status.report_not_analyzing(self._producer, "the frame store cannot be reached")
        for reporter in list(self._waiting.values()) if can_publish else []:
            reporter.report_not_analyzing(self._producer, "waiting for an ingest replica with room")
        metrics.STREAMS.labels("playing").set(len(workers))
        metrics.STREAMS.labels("not_looking").set(sum(not worker.status.is_analyzing for worker in workers))
        metrics.STREAMS.labels("waiting").set(len(self._waiting))

    def _is_producer_idle(self) -> bool:
        try:
            self._producer.flush(timeout_s=0)
        except KafkaTimeoutError:
            return False
        return True

    def _run_claim_loop(self, stop: Event) -> None:
        with closing(self._polled_registry):
            while not stop.wait(_TICK_S):
                try:
                    self._poll_registry()
                except AuthorizationError as error:
                    self._fatal_error = error
                except (KafkaError, RedisError) as error:
                    _log.warning("the stream registry cannot be read: %s", error)
                except Exception as error:
                    self._fatal_error = error

    def _poll_registry(self) -> None:
        start_s, is_stale = time.monotonic(), self._synchronized_s < self._registered_s
        self._claim_streams(self._polled_registry.list_streams(is_consistent=is_stale))
        if is_stale:
            self._synchronized_s = start_s

    def _claim_streams(self, records: list[StreamRecord]) -> None:
        """A running stream is never moved only to balance load, because a move interrupts it."""
        self._halt_workers(keep={record.run_id for record in records})  # Another replica ended the others.
        max_streams = self._cluster.settings.player.max_streams
        quota = min(max_streams, math.ceil(len(records) / self._replica_count))
        waiting, names = {}, set()
        for record in records:
            if not record.removed:
                if record.stream in names:
                    continue  # It lost a race for its name, and the replica that added it deletes it.
                names.add(record.stream)
            if entry := self._workers.get(record.run_id):
                if record.removed:
                    entry[0].removed.set()
            elif time.monotonic() < self._claim_from_s:
                continue
            elif (len(self._workers) < quota or record.removed) and self._leases.acquire_lease(record.run_id):
                self._start_worker(record)
            elif len(records) > max_streams * self._replica_count and not self._leases.is_leased(
                record.run_id
            ):
                reporter = self._waiting.get(record.run_id)
                waiting[record.run_id] = reporter or StatusReporter(self._cluster, record)
        self._waiting = waiting

    def _start_worker(self, record: StreamRecord) -> None:
        self._registry.cipher.synchronize_keys()
        worker = StreamWorker(self._cluster, record, self._settings, self._uploads, self._registry.cipher)
        if record.removed:
            worker.removed.set()
        if all(listed.run_id != record.run_id for listed in self._registry.list_streams()):
            self._leases.release_lease(record.run_id)  # Its previous owner has just ended it.
            return
        thread = Thread(target=self._run_worker, args=[worker], name="ingest worker", daemon=True)
        self._workers[record.run_id] = worker, thread
        thread.start()

    def _run_worker(self, worker: StreamWorker) -> None:
        record = worker.record
        try:
            if worker.run():
                self._registry.delete_run(record.run_id)
                worker.delete_checkpoint()
                _log.info("the run has ended", extra={"stream": record.stream, "run_id": record.run_id})
        except AuthorizationError as error:
            self._fatal_error = error
        except KafkaError as error:
            _log.warning(
                "the run will be claimed again after a Kafka error: %s",
                error,
                extra={"stream": record.stream},
            )
        except Exception as error:
            self._fatal_error = error
        finally:
            worker.halted.set()
            with suppress(RedisError):
                self._leases.release_lease(record.run_id)
            del self._workers[record.run_id]
