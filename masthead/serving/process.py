"""Runs the services of one process, until a stop is requested or one of them fails."""

import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from threading import Event, Thread

from tenacity import Retrying, retry_if_exception_type, stop_after_delay, stop_when_event_set, wait_fixed

from masthead.serving.services import add_direct_servicers, create_cluster_components, create_direct_runner
from masthead.settings import Settings
from masthead.stages import build_stage
from masthead_shared.connection import ClusterConnection
from masthead_shared.errors import MastheadError
from masthead_shared.kafka.topics import MissingTopicsError
from masthead_shared.observability.metrics import initialize_counters, serve_metrics
from masthead_shared.redis.evidence import RedisEvidenceStore
from masthead_shared.redis.previews import RedisPreviewStore
from masthead_shared.rpc.server import GrpcServer
from masthead_shared.rpc.settings import GRPC_SERVICE_NAMES
from masthead_shared.runners.kafka import KafkaRunner
from masthead_shared.runners.previews import PreviewingStage
from masthead_shared.service import ServiceContext
from masthead_shared.service_names import STAGES
from masthead_shared.worker import Worker

_log = logging.getLogger(__name__)


def serve(service_names: Sequence[str], settings: Settings, stop: Event) -> bool:
    """Return after `stop` is set and the workers have shut down. Return False if a worker failed."""
    grpc_names = [name for name in service_names if name in GRPC_SERVICE_NAMES]
    rpc = GrpcServer(grpc_names, settings.grpc) if grpc_names else None
    stages = {name: build_stage(name, settings) for name in service_names if name in STAGES}
    metrics_port = serve_metrics(settings.cluster)
    pipeline_names = {"ingest", *STAGES}.intersection(service_names)
    for name in pipeline_names:
        initialize_counters(name)
    with ExitStack() as exit_stack:
        cluster = exit_stack.enter_context(closing(_connect_cluster(settings, stop)))
        if "assist" not in stages and len(pipeline_names) < 2:
            cluster.frame_store.disable_cache()
        prefix, gateway = settings.cluster.prefix, settings.gateway
        previews = RedisPreviewStore(cluster.redis, prefix)
        evidence = RedisEvidenceStore(cluster.redis, prefix, gateway.evidence_bytes, gateway.keep_h * 3600)
        workers: list[Worker] = [
            KafkaRunner(PreviewingStage(stage, previews, evidence) if name == "fuser" else stage, cluster)
            for name, stage in stages.items()
        ]
        runner, fuser = create_direct_runner(stages, settings), settings.fuser
        context = ServiceContext(cluster, runner, exit_stack, settings, fuser.zones_file, fuser.person_labels)
        workers += create_cluster_components(rpc, service_names, context)
        if rpc:
            add_direct_servicers(rpc.server, service_names, runner)
            rpc.workers = tuple(workers)
            workers.append(rpc)
        _log.info("serving %s, with metrics on port %d", ", ".join(service_names), metrics_port)
        return run_workers(workers, stop, settings.cluster.shutdown_grace_s)


def _connect_cluster(settings: Settings, stop: Event) -> ClusterConnection:
    """With topics.create disabled, a service can start before the job that creates the topics."""
    return Retrying(
        retry=retry_if_exception_type(MissingTopicsError),
        stop=stop_after_delay(settings.cluster.connect_timeout_s) | stop_when_event_set(stop),
        wait=wait_fixed(1),
        before_sleep=lambda _: _log.warning("waiting for `masthead topics` to create the topics"),
        reraise=True,
    )(ClusterConnection, settings)


def run_workers(workers: Sequence[Worker], stop: Event, grace_s: float) -> bool:
    failure, shutdown = Event(), Event()

    def run_worker(worker: Worker) -> None:
        try:
            worker.run(shutdown)
        except MastheadError as error:
            _log.error("%s", error)
            failure.set()
        except BaseException:
            _log.exception("the %s failed", worker.name)
            failure.set()

    threads = [Thread(target=run_worker, args=[worker], name=worker.name, daemon=True) for worker in workers]
    for thread in threads:
        thread.start()
    # `stop.wait` could deadlock: a signal handler sets `stop` on this thread, which may hold its lock.
    while not (stop.is_set() or failure.wait(0.2)):
        pass
    shutdown.set()
    deadline_s = time.monotonic() + grace_s
    for thread in threads:
        thread.join(max(0, deadline_s - time.monotonic()))
    if running_names := ", ".join(thread.name for thread in threads if thread.is_alive()):
        _log.error(
            "%s did not stop within %g s; the next owner will replay some work", running_names, grace_s
        )
    return not running_names and not failure.is_set()
