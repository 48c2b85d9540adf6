"""Downloads Kafka, Redis, MediaMTX, Kubernetes and other programs into a cache directory on first use."""

import asyncio
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from masthead_shared.errors import MastheadError

DEFAULT_CACHE_DIRECTORY = Path(".cache")
KAFKA_VERSION = "4.4.0"
_KUBERNETES_VERSION = "1.34.*"
_MIN_JAVA_VERSION = 25
_LOCK_NAME = "fetch.lock"
_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>masthead</groupId><artifactId>local-broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{KAFKA_VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""


@dataclass(frozen=True)
class Programs:
    java: Path
    maven: Path
    kafka_jars: Path
    redis_server: Path

    @property
    def maven_environment(self) -> dict[str, str]:
        java_home = self.java.resolve().parents[1]
        return os.environ | ({"JAVA_HOME": str(java_home)} if (java_home / "release").exists() else {})


def fetch_programs(cache_directory: Path = DEFAULT_CACHE_DIRECTORY) -> Programs:
    """Fetch Kafka and Redis, and also Java and Maven unless the PATH has them."""
    maven = shutil.which("mvn")
    programs = Programs(
        java=_find_system_java() or _fetch_package(cache_directory, "openjdk", "25.*") / "java",
        maven=Path(maven) if maven else _fetch_package(cache_directory, "maven", "3.*") / "mvn",
        kafka_jars=cache_directory.resolve() / f"kafka-{KAFKA_VERSION}",
        redis_server=_fetch_package(cache_directory, "redis-server", "8.*") / "redis-server",
    )
    with FileLock(cache_directory / _LOCK_NAME):
        if not programs.kafka_jars.is_dir():
            _fetch_kafka(programs)
    return programs


def fetch_mediamtx(cache_directory: Path = DEFAULT_CACHE_DIRECTORY) -> Path:
    return _fetch_package(cache_directory, "mediamtx", "1.17.*") / "mediamtx"


def fetch_buf(cache_directory: Path = DEFAULT_CACHE_DIRECTORY) -> Path:
    return _fetch_package(cache_directory, "buf", "1.*") / "buf"


def fetch_helm(cache_directory: Path = DEFAULT_CACHE_DIRECTORY) -> Path:
    return _fetch_package(cache_directory, "kubernetes-helm", "4.2.*") / "helm"


def fetch_kubernetes(cache_directory: Path = DEFAULT_CACHE_DIRECTORY) -> dict[str, Path]:
    """Return the paths of kubectl and the control plane's programs, keyed by program name."""
    server_directory = _fetch_package(cache_directory, "kubernetes-server", _KUBERNETES_VERSION)
    return {
        "etcd": _fetch_package(cache_directory, "etcd", "3.4.*") / "etcd",
        "kubectl": _fetch_package(cache_directory, "kubernetes-client", _KUBERNETES_VERSION) / "kubectl",
        **{name: server_directory / name for name in ("kube-apiserver", "kube-controller-manager")},
    }


def fetch_prometheus(cache_directory: Path = DEFAULT_CACHE_DIRECTORY) -> Path:
    return _fetch_package(cache_directory, "prometheus", "2.34.*") / "prometheus"


def _find_system_java() -> Path | None:
    java = shutil.which("java")
    if java is None:
        return None
    result = subprocess.run([java, "-version"], capture_output=True, text=True, check=False)
    version = re.search(r'version "(\d+)', result.stderr)
    return Path(java) if version and int(version[1]) >= _MIN_JAVA_VERSION else None


def _fetch_package(cache_directory: Path, name: str, version: str) -> Path:
    """Install a conda-forge package unless `version` is cached, and return its `bin` directory."""
    prefix, spec = cache_directory.resolve() / name, f"{name} {version}"
    marker = prefix / ".complete"
    cache_directory.mkdir(parents=True, exist_ok=True)
    with FileLock(cache_directory / _LOCK_NAME):
        if not marker.exists() or marker.read_text() != spec:
            try:
                asyncio.run(_install_package(prefix, spec))
            except ImportError as error:
                raise MastheadError("Local servers need py-rattler. Install `masthead[local]`.") from error
            except Exception as error:  # rattler's exceptions have no common base class.
                raise MastheadError(f"{spec}: cannot be fetched ({error}). Check the network.") from error
            marker.write_text(spec)
    return prefix / "bin"


async def _install_package(prefix: Path, spec: str) -> None:
    import rattler

    records = await rattler.solve(["conda-forge"], [spec], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


def _fetch_kafka(programs: Programs) -> None:
    with tempfile.TemporaryDirectory(dir=programs.kafka_jars.parent) as directory:
        Path(directory, "pom.xml").write_text(_POM)
        command = [str(programs.maven), "-B", "-q", "dependency:copy-dependencies", "-DoutputDirectory=jars"]
        result = subprocess.run(
            command,
            cwd=directory,
            env=programs.maven_environment,
            capture_output=True,
            text=True,
            check=False,
        )
        if result.returncode:
            cause = (result.stdout + result.stderr).strip().partition("\n")[0]
            raise MastheadError(
                f"Kafka {KAFKA_VERSION}: Maven cannot fetch it ({cause}). "
                "Check the network, and that Java trusts any proxy's certificate."
            )
        Path(directory, "jars").rename(programs.kafka_jars)
