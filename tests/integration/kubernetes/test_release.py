"""`make release`, with real Helm and a container engine that only records its arguments."""

import re
import subprocess
import tomllib

import pytest
import yaml

from masthead.settings import load_settings
from masthead_shared.errors import MastheadError
from tests.integration.kubernetes.release import SERVICES
from tools.release import CHART_DIRECTORY, ROOT, create_release

VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


def create_engine(directory, exit_code=0):
    (engine := directory / "engine").write_text(f'#!/bin/sh\necho "$@" >> "$0.log"\nexit {exit_code}\n')
    engine.chmod(0o700)
    return str(engine)


def test_packaged_chart_uses_exactly_the_pushed_images(helm, tmp_path):
    create_release("registry.invalid:5000/coast", create_engine(tmp_path), output_directory=tmp_path)
    calls = [line.split() for line in (tmp_path / "engine.log").read_text().splitlines()]
    image = f"registry.invalid:5000/coast/masthead:{VERSION}"
    assert [(call[2], call[-2]) for call in calls[:2]] == [("cpu", image), ("gpu", f"{image}-gpu")]
    assert calls[2:] == [["push", image], ["push", f"{image}-gpu"]]

    options = ["--set", "gpu.enabled=true,credentials.existingSecret=mine"]
    manifests = subprocess.check_output([helm, "template", tmp_path / f"masthead-{VERSION}.tgz", *options])
    pods = [
        each["spec"]["template"]
        for each in yaml.safe_load_all(manifests)
        if each and each["kind"] == "Deployment"
    ]
    assert {pod["spec"]["containers"][0]["image"] for pod in pods} == {image, f"{image}-gpu", "redis:8.8"}


def test_failed_build_pushes_and_packages_nothing(tmp_path):
    with pytest.raises(MastheadError, match="build` exited with 3"):
        create_release("registry.invalid", create_engine(tmp_path, exit_code=3), output_directory=tmp_path)
    assert "push" not in (tmp_path / "engine.log").read_text().split()
    assert not list(tmp_path.glob("*.tgz"))


def test_missing_registry_is_rejected(tmp_path):
    with pytest.raises(MastheadError, match="REGISTRY is ''"):
        create_release("", create_engine(tmp_path))


def test_chart_and_compose_file_have_the_same_versions():
    chart, values = (
        yaml.safe_load((CHART_DIRECTORY / name).read_text()) for name in ("Chart.yaml", "values.yaml")
    )
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    assert chart["version"] == chart["appVersion"] == VERSION
    assert services["masthead"]["image"].endswith(f":{VERSION}}}")
    images = {
        name: values[name].get("bundled", values[name])["image"] for name in ("kafka", "redis", "relay")
    }
    for name, image in images.items():
        assert services[name]["image"] == f"{image['repository']}:{image['tag']}"


def test_compose_environment_is_valid_and_requires_every_secret(monkeypatch):
    service = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]["masthead"]
    for name, value in service["environment"].items():
        monkeypatch.setenv(name, re.sub(r"\$\{\w+:\?[^}]*\}", "s" * 32, value))
    settings = load_settings()
    secrets = [settings.cluster.encryption_key, settings.grpc.token, settings.client.token]
    assert [secret.get_secret_value() for secret in secrets] == ["s" * 32] * 3
    assert service["command"] == ["serve", *SERVICES]
