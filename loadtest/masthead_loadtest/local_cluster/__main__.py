"""`make up`, `make down` and `make delete-cluster`: a complete cluster on this machine."""

import sys
from pathlib import Path

import typer

from masthead_loadtest.local_cluster.persistent_cluster import PersistentCluster
from masthead_loadtest.local_cluster.programs import fetch_programs
from masthead_shared.errors import MastheadError

_cluster = PersistentCluster(Path(".cache/cluster"))

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command("up")
def start_cluster() -> None:
    """Start whichever of Kafka, Redis and the services is not running. Data and logs are kept."""
    broker, redis, services = _cluster.start_processes(fetch_programs())
    typer.echo(f"gRPC     {services.address}    masthead run VIDEO --out DIR --cluster {services.address}")
    typer.echo(f"Console  {services.console_url}")
    typer.echo(f"Kafka    {broker.address}")
    typer.echo(f"Redis    127.0.0.1:{redis.port}")
    typer.echo(f"Metrics  http://127.0.0.1:{services.metrics_port}/metrics")
    typer.echo(f"Logs are in {_cluster.directory}. `make down` stops the cluster.")


@app.command("down")
def stop_cluster() -> None:
    """Stop the processes that `up` started."""
    _cluster.stop_processes()
    typer.echo("The cluster is down. `make delete-cluster` deletes its data and logs.")


@app.command("delete-cluster")
def delete_cluster() -> None:
    """Stop the cluster, and delete its topics, verdicts and logs."""
    _cluster.delete_data()
    typer.echo("The cluster is deleted.")


if __name__ == "__main__":
    try:
        app()
    except MastheadError as error:
        sys.exit(f"error: {error}")
