"""An installed release, with a node that runs its pods and a Prometheus that scrapes them."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from masthead.client import Client, ClientSettings
from tests.integration.kubernetes.node import LocalNode
from tests.integration.kubernetes.prometheus import Prometheus
from tests.integration.kubernetes.release import Release


class Installation:
    def __init__(self, node: LocalNode, prometheus: Prometheus):
        self.node, self.prometheus = node, prometheus
        self.release, self.directory = node.release, node.directory

    def deploy(self, *layers):
        """Install or upgrade, and wait until every pod is ready and the topic job has completed."""
        monitoring_values = {
            "monitoring": {"serviceMonitor": True, "alertRules": True},
            "autoscaling": {"keda": {"prometheusAddress": self.prometheus.url}},
        }
        try:
            self.release.deploy(
                monitoring_values, *layers, flags=["--wait", "--wait-for-jobs", "--timeout=4m"]
            )
        except AssertionError as error:
            raise AssertionError(self.node.format_logs()) from error
        if not self.prometheus.process:
            self.prometheus.launch(self.node)

    def run_helm_test(self, expect_success=True):
        """Run `helm test` and return the test pod's output."""
        try:
            self.release.run_helm("test", expect_success=expect_success)
        except AssertionError as error:
            raise AssertionError(self.node.format_logs()) from error
        return [pod for pod in self.node.pods.values() if pod.component == "selftest"][
            -1
        ].process.read_output()

    @property
    def ingest_address(self):
        return f"{self.node.resolve_service('masthead-ingest')}:50051"

    def create_client(self) -> Client:
        return Client(self.ingest_address, ClientSettings(token=self.release.read_secret()["grpc-token"]))

    def run_status_command(self, *arguments):
        return self.release.run_status_command(
            "--cluster", self.ingest_address, *arguments, token=self.release.read_secret()["grpc-token"]
        )


@contextmanager
def start_installation(control_plane, directory, masthead_command=None) -> Iterator[Installation]:
    release = Release(control_plane)
    prometheus = Prometheus(directory.with_name(f"{directory.name}-prometheus"))
    try:
        with closing(LocalNode(release, directory, masthead_command)) as node:
            yield Installation(node, prometheus)
    finally:
        prometheus.stop(timeout_s=0)
        release.remove()
