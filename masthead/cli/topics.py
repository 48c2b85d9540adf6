"""`masthead topics`: create a cluster's Kafka topics before its services start."""

import typer

from masthead.cli.options import ConfigOption, Profile, resolve_settings


def create_topics(config: ConfigOption = None) -> None:
    """Create the Kafka topics that are missing, and check the others."""
    from masthead.workflows.topics import prepare_topics

    settings = resolve_settings(Profile.default, config, topics={"create": True})
    typer.echo(f"{prepare_topics(settings)} topics are ready at {settings.kafka.servers}.")
