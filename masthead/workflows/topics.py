"""Creates and validates a cluster's Kafka topics."""

from contextlib import closing

from kafka.errors import KafkaError

from masthead.settings import Settings
from masthead_shared.errors import MastheadError
from masthead_shared.kafka.clients import create_admin_client
from masthead_shared.kafka.topics import Topics
from masthead_shared.service_names import STAGES


def prepare_topics(settings: Settings) -> int:
    """Create the missing topics, validate the existing ones and return the topic count."""
    topics = Topics(settings)
    try:
        with closing(create_admin_client(settings)) as admin:
            topics.ensure_topics(admin)
    except KafkaError as error:
        raise MastheadError(
            f"Kafka at {settings.kafka.servers}: {str(error)[:200]}. "
            "Check the address, TLS and SASL in [kafka], and that this user may create topics."
        ) from error
    for topic in map(topics.get_segment_topic, STAGES):
        if (count := len(topics.list_partitions(topic))) < settings.topics.partitions:
            raise MastheadError(
                f"{topic}: has {count} partitions, so replicas beyond {count} would idle. "
                f"Set topics.partitions to {count}, or add partitions as docs/topics.md describes."
            )
    return len(topics.list_names())
