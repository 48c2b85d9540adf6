"""Grants a command system read-only access."""

from collections.abc import Iterable

from kafka import KafkaAdminClient
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)

from masthead_shared.errors import MastheadError


def grant_read_access(admin: KafkaAdminClient, username: str, topics: Iterable[str]) -> None:
    """Idempotent. Groups are restricted, because a member of a stage's group would take its partitions."""
    resources = [ResourcePattern(ResourceType.TOPIC, topic) for topic in topics]
    resources.append(ResourcePattern(ResourceType.GROUP, f"{username}-", ACLResourcePatternType.PREFIXED))
    acls = [
        ACL(f"User:{username}", "*", ACLOperation.READ, ACLPermissionType.ALLOW, resource)
        for resource in resources
    ]
    if errors := admin.create_acls(acls)["failed"]:
        raise MastheadError(
            f"topics.reader_username: Kafka rejected its ACLs ({errors[0].__name__}). "
            "Enable an authorizer and grant Alter on the cluster, or unset it."
        )
