"""Build and push the versioned images, and package the chart for them: `make release REGISTRY=...`."""

import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Annotated

import typer
import yaml

from masthead_loadtest.local_cluster.programs import fetch_helm
from masthead_shared.errors import MastheadError

ROOT = Path(__file__).parents[1]
CHART_DIRECTORY = ROOT / "charts/masthead"
_REGISTRY_PATTERN = r"[a-z0-9][a-z0-9.-]*(:\d+)?(/[a-z0-9][a-z0-9._-]*)*"
_TAG_SUFFIXES = {"cpu": "", "gpu": "-gpu"}
"""By Dockerfile target. The chart derives the same tags from its appVersion."""


def create_release(
    registry: Annotated[str, typer.Argument(help="Such as registry.example.org/team.")],
    engine: Annotated[str, typer.Option(help="docker, podman or buildah.")] = "docker",
    gpu: Annotated[bool, typer.Option(help="Also build the GPU image, which is several GB.")] = True,
    push: Annotated[bool, typer.Option(help="Push the images after all have been built.")] = True,
    output_directory: Path = ROOT / "dist",
) -> None:
    if not re.fullmatch(_REGISTRY_PATTERN, registry):
        raise MastheadError(f"REGISTRY is {registry!r}. Give HOST[:PORT][/PATH], in lower case.")
    if not shutil.which(engine):
        raise MastheadError(f"{engine}: is not installed. Install it, or name another with --engine.")
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    repository, helm = f"{registry}/masthead", fetch_helm(ROOT / ".cache")
    targets = ["cpu", "gpu"] if gpu else ["cpu"]
    images = {target: f"{repository}:{version}{_TAG_SUFFIXES[target]}" for target in targets}
    for target, image in images.items():
        label = f"org.opencontainers.image.version={version}"
        _run_command(engine, "build", "--target", target, "--label", label, "--tag", image, ROOT)
    for image in images.values() if push else ():
        _run_command(engine, "push", image)
    _package_chart(helm, repository, version, output_directory)
    typer.echo(f"Images: {', '.join(images.values())}")
    typer.echo(f"Install: helm install masthead {output_directory}/masthead-{version}.tgz")


def _package_chart(helm: Path, repository: str, version: str, output_directory: Path) -> None:
    """The values are edited as text, to keep the comments that `helm show values` prints."""
    with tempfile.TemporaryDirectory() as directory:
        chart = shutil.copytree(CHART_DIRECTORY, Path(directory, "masthead"))
        values_file = chart / "values.yaml"
        values_file.write_text(
            values_file.read_text().replace('  repository: ""\n', f'  repository: "{repository}"\n', 1)
        )
        assert yaml.safe_load(values_file.read_text())["image"]["repository"] == repository
        versions = "--version", version, "--app-version", version
        _run_command(helm, "package", chart, *versions, "--destination", output_directory)


def _run_command(*command: str | Path) -> None:
    if exit_code := subprocess.run(command, check=False).returncode:
        raise MastheadError(f"`{command[0]} {command[1]}` exited with {exit_code}. See its output above.")


if __name__ == "__main__":
    try:
        typer.run(create_release)
    except MastheadError as error:
        sys.exit(f"error: {error}")
