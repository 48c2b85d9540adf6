"""The definition of the ingest service."""

from contextlib import closing

from masthead_ingest.settings import IngestSettings
from masthead_shared.rpc.settings import SourceSettings
from masthead_shared.service import ClusterComponents, ServiceContext, ServiceDefinition


def _create_components(settings: IngestSettings, context: ServiceContext) -> ClusterComponents:
    from masthead_ingest.cluster.registry import StreamRegistry
    from masthead_ingest.cluster.replica import IngestReplica
    from masthead_ingest.servicer import IngestServicer
    from masthead_ingest.uploads.cache import UploadCache
    from masthead_ingest.uploads.store import UploadStore

    cluster, source_settings = context.cluster, context.get_section(SourceSettings)
    registry = context.exit_stack.enter_context(closing(StreamRegistry(cluster)))
    upload_store = context.exit_stack.enter_context(closing(UploadStore(cluster, registry, source_settings)))
    upload_cache = context.exit_stack.enter_context(closing(UploadCache(upload_store, source_settings)))
    return ClusterComponents(
        IngestServicer(cluster, registry, upload_store, source_settings),
        workers=[IngestReplica(cluster, registry, settings, upload_cache), upload_store],
    )


SERVICE = ServiceDefinition("ingest", IngestSettings, create_components=_create_components)
