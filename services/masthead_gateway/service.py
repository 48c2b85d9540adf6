"""The gateway's service definition."""

import logging
from functools import partial

from masthead_gateway.settings import CotSettings, GatewaySettings
from masthead_shared.service import ClusterComponents, ServiceContext, ServiceDefinition

_log = logging.getLogger(__name__)


def _create_components(settings: GatewaySettings, context: ServiceContext) -> ClusterComponents:
    from masthead_gateway.gateway import Gateway
    from masthead_gateway.routes.dependencies import ApiContext
    from masthead_gateway.state.consumer import consume_topics
    from masthead_gateway.state.store import GatewayState
    from masthead_gateway.verdicts.topic_journal import TopicJournal
    from masthead_shared.geolocation.zones import read_zones
    from masthead_shared.redis.evidence import RedisEvidenceStore
    from masthead_shared.redis.previews import RedisPreviewStore

    cluster = context.cluster
    state = GatewayState(settings, read_zones(context.zones_file) if context.zones_file else ())
    state.catching_up = True
    journal = TopicJournal(cluster, state)
    redis, prefix = cluster.redis, cluster.settings.cluster.prefix
    evidence = RedisEvidenceStore(redis, prefix, settings.evidence_bytes, settings.keep_h * 3600)
    gateway = Gateway(
        ApiContext(
            settings, state, journal, RedisPreviewStore(redis, prefix), evidence, context.person_labels
        ),
        context.get_section(CotSettings),
        consumers=[journal.consume_entries, partial(consume_topics, cluster, state, settings.recall_h)],
    )
    _log.info("the console is on port %d", gateway.port)
    if gateway.link != gateway.url:
        print(f"Console: {gateway.link}", flush=True)  # the link contains a token, so it is not logged
    return ClusterComponents(workers=[gateway])


SERVICE = ServiceDefinition("gateway", GatewaySettings, create_components=_create_components)
