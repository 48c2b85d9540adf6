"""A fake of KEDA's operator, or of a Prometheus adapter, so that the real HPA controller can scale.

Like KEDA, it creates an HPA for each ScaledObject, queries Kafka and Prometheus for the triggers' values
with the triggers' credentials, and serves the formula's result as an external metric.
"""

import json
import re
import ssl
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from urllib.parse import parse_qs, urlsplit

from kafka import KafkaAdminClient, TopicPartition
from kafka.admin import OffsetSpec

from masthead_loadtest.local_cluster.process import LOOPBACK
from masthead_loadtest.polling import wait_until
from tests.integration.kubernetes.node import LocalNode
from tests.integration.kubernetes.prometheus import Prometheus

GROUP, VERSION = "external.metrics.k8s.io", "v1beta1"
API_SERVICES = "/apis/apiregistration.k8s.io/v1/apiservices"
MECHANISMS = {"plaintext": "PLAIN", "scram_sha256": "SCRAM-SHA-256", "scram_sha512": "SCRAM-SHA-512"}


def compute_desired_replicas(scaled_object, metric_values):
    """The formulas use only what KEDA's expression language and Python have in common."""
    formula = scaled_object["spec"]["advanced"]["scalingModifiers"]["formula"]
    return eval(formula, {"__builtins__": {"float": float, "min": min, "max": max}}, metric_values)


class ExternalMetricsServer:
    def __init__(self, node: LocalNode, prometheus: Prometheus):
        self._node, self._release, self._prometheus = node, node.release, prometheus
        self._admin, self.metric_values = None, {}
        """The latest value of each trigger, by trigger name."""
        build_response = self._build_response

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = build_response(urlsplit(self.path))
                self.send_response(200 if body else 404)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

            def log_message(self, *_):
                pass

        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self._release.control_plane.certificate.with_key)
        self._server = HTTPServer((LOOPBACK, 0), Handler)
        self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        Thread(target=self._server.serve_forever, daemon=True).start()
        self._register_api_service()

    def create_autoscaler(self, scaled_object):
        spec, name = scaled_object["spec"], scaled_object["metadata"]["name"]
        modifiers = spec["advanced"]["scalingModifiers"]
        metric = {
            "name": "composite-metric",
            "selector": {"matchLabels": {"scaledobject.keda.sh/name": name}},
        }
        target = {"type": modifiers["metricType"], "averageValue": modifiers["target"]}
        autoscaler = {
            "metadata": {"name": f"keda-hpa-{name}", "labels": scaled_object["metadata"]["labels"]},
            "spec": {
                "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", **spec["scaleTargetRef"]},
                "minReplicas": spec["minReplicaCount"],
                "maxReplicas": spec["maxReplicaCount"],
                "behavior": spec["advanced"]["horizontalPodAutoscalerConfig"]["behavior"],
                "metrics": [{"type": "External", "external": {"metric": metric, "target": target}}],
            },
        }
        assert self._release.control_plane.request_api(
            "POST", self._release.get_api_path("horizontalpodautoscalers"), autoscaler
        )

    def close(self):
        self._release.control_plane.request_api("DELETE", f"{API_SERVICES}/{VERSION}.{GROUP}")
        self._server.shutdown()
        self._server.server_close()
        if self._admin:
            self._admin.close()

    def _register_api_service(self):
        control_plane, name = self._release.control_plane, f"{VERSION}.{GROUP}"
        service = {
            "metadata": {"name": "adapter"},
            "spec": {"type": "ExternalName", "externalName": "localhost"},
        }
        control_plane.request_api("POST", "/api/v1/namespaces/default/services", service)
        spec = {
            "group": GROUP,
            "version": VERSION,
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
            "insecureSkipTLSVerify": True,
            "service": {"namespace": "default", "name": "adapter", "port": self._server.server_port},
        }
        control_plane.request_api("POST", API_SERVICES, {"metadata": {"name": name}, "spec": spec})

        def get_conditions():
            return (
                control_plane.request_api("GET", f"{API_SERVICES}/{name}")
                .get("status", {})
                .get("conditions", [])
            )

        wait_until(
            lambda: any(each["status"] == "True" for each in get_conditions()),
            describe_state=get_conditions,
            interval_s=0.2,
        )

    def _build_response(self, url):
        envelope = {"apiVersion": f"{GROUP}/{VERSION}"}
        if url.path == f"/apis/{GROUP}/{VERSION}":
            resource = {
                "name": "metrics",
                "namespaced": True,
                "kind": "ExternalMetricValueList",
                "verbs": ["get"],
            }
            listing = {"groupVersion": envelope["apiVersion"], "resources": [resource | {"singularName": ""}]}
            return {"apiVersion": "v1", "kind": "APIResourceList", **listing}
        if "/namespaces/" not in url.path:
            return None
        namespace, name = url.path.split("/")[-2:]
        labels = dict(each.split("=") for each in parse_qs(url.query)["labelSelector"][0].split(","))
        if name == "composite-metric":
            values = self._compute_composite_metric(labels["scaledobject.keda.sh/name"])
        else:
            matchers = ",".join(
                f'{key}="{value}"' for key, value in (labels | {"namespace": namespace}).items()
            )
            values = self._prometheus.query_values(f"sum({name}{{{matchers}}})")
            self.metric_values[f"{labels.get('service')}_{name.split('_')[1]}"] = sum(values)
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        items = [{"metricName": name, "timestamp": now, "value": f"{round(each * 1000)}m"} for each in values]
        return {**envelope, "kind": "ExternalMetricValueList", "metadata": {}, "items": items}

    def _compute_composite_metric(self, name):
        scaled_object, metric_values = self._release.get("scaledobjects", name), {}
        for trigger in scaled_object["spec"]["triggers"]:
            if trigger["type"] == "kafka":
                metric_values[trigger["name"]] = self._read_lag(trigger)
                continue
            assert trigger["metadata"]["serverAddress"] == self._prometheus.url
            if not (values := self._prometheus.query_values(trigger["metadata"]["query"])):
                return []
            (metric_values[trigger["name"]],) = values
        self.metric_values |= metric_values
        return [compute_desired_replicas(scaled_object, metric_values)]

    def _read_lag(self, trigger):
        metadata = trigger["metadata"]
        if self._admin is None:
            references = self._release.get("triggerauthentications", trigger["authenticationRef"]["name"])
            credentials = {
                each["parameter"]: self._release.read_secret(each["name"])[each["key"]]
                for each in references["spec"]["secretTargetRef"]
            }
            service_pattern = rf"([a-z0-9-]+)\.{self._release.namespace}\.svc"
            has_tls = {"enable": True, "disable": False}[metadata["tls"]]
            self._admin = KafkaAdminClient(
                bootstrap_servers=re.sub(
                    service_pattern,
                    lambda match: self._node.resolve_service(match[1]),
                    metadata["bootstrapServers"],
                ),
                security_protocol="SASL_SSL" if has_tls else "SASL_PLAINTEXT",
                ssl_context=ssl.create_default_context(cadata=credentials["ca"]) if has_tls else None,
                sasl_mechanism=MECHANISMS[metadata["sasl"]],
                sasl_plain_username=credentials["username"],
                sasl_plain_password=credentials["password"],
            )
        topic, group = metadata["topic"], metadata["consumerGroup"]
        (description,) = self._admin.describe_topics([topic])
        partitions = [TopicPartition(topic, number) for number in range(len(description["partitions"]))]
        committed = self._admin.list_group_offsets(group)[group]
        end_offsets = self._admin.list_partition_offsets(dict.fromkeys(partitions, OffsetSpec.LATEST))
        return sum(
            end_offsets[each].offset - (committed[each].offset if each in committed else 0)
            for each in partitions
        )
