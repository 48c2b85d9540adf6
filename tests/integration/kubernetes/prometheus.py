"""A real Prometheus that scrapes a node's pods, configured as the Prometheus Operator would."""

import json
import urllib.parse
from threading import Thread

from masthead_loadtest.local_cluster.process import LOOPBACK, BackgroundProcess, find_free_port
from masthead_loadtest.local_cluster.programs import fetch_prometheus
from tests.integration.kubernetes.control_plane import CACHE_DIRECTORY
from tests.integration.kubernetes.node import NO_PROXY_OPENER, LocalNode, get_port_number
from tests.integration.kubernetes.release import matches_labels


class Prometheus(BackgroundProcess):
    def __init__(self, directory):
        super().__init__(directory, "prometheus")
        self._directory, self._address = directory, f"{LOOPBACK}:{find_free_port()}"
        self.url = f"http://{self._address}"

    def launch(self, node: LocalNode):
        """Start with the targets of the release's ServiceMonitor and the rules of its PrometheusRule."""
        (monitor,), (rules,) = node.release.list("servicemonitors"), node.release.list("prometheusrules")
        (endpoint,) = monitor["spec"]["endpoints"]
        selector = monitor["spec"]["selector"]["matchLabels"]
        (service,) = [each for each in node.release.list("services") if matches_labels(selector, each)]
        (port,) = [
            each["targetPort"] for each in service["spec"]["ports"] if each["name"] == endpoint["port"]
        ]
        scrape_config = {
            "job_name": "pods",
            "honor_labels": endpoint.get("honorLabels", False),
            "file_sd_configs": [{"files": ["targets.json"]}],
        }
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "2s"},
            "rule_files": ["rules.json"],
            "scrape_configs": [scrape_config],
        }
        (self._directory / "rules.json").write_text(json.dumps(rules["spec"]))
        (self._directory / "config.json").write_text(json.dumps(config))
        Thread(target=self._update_targets_file, args=[node, service, port], daemon=True).start()
        options = [
            f"--config.file={self._directory}/config.json",
            f"--storage.tsdb.path={self._directory}/data",
        ]
        self.start([fetch_prometheus(CACHE_DIRECTORY), *options, f"--web.listen-address={self._address}"])
        self.wait_until_ready(lambda: "Server is ready" in self.read_output())

    def request_api(self, path, **parameters):
        with NO_PROXY_OPENER.open(
            f"{self.url}/api/v1/{path}?{urllib.parse.urlencode(parameters)}", None, 30
        ) as response:
            return json.load(response)["data"]

    def query_values(self, query):
        return [float(each["value"][1]) for each in self.request_api("query", query=query)["result"]]

    def _update_targets_file(self, node, service, port):
        name, written_targets = service["metadata"]["name"], None
        while not node.closed.wait(0.3):
            targets = [
                {
                    "targets": [f"{pod.address}:{get_port_number(pod.container, port)}"],
                    "labels": {"namespace": node.release.namespace, "job": name, "service": name}
                    | {"pod": pod.name, "container": pod.container["name"]},
                }
                for pod in node.list_running_pods()
                if matches_labels(service["spec"]["selector"], pod.spec)
            ]
            if targets != written_targets:
                written_targets, temporary_file = targets, self._directory / "draft"
                temporary_file.write_text(json.dumps(targets))
                temporary_file.replace(self._directory / "targets.json")
