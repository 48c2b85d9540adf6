"""A fake kubelet that runs a namespace's pods as local processes, from the pods' specs.

Commands, environment, files, probes, signals and CPU limits come from the spec. Text substitution replaces
the container runtime: 0.0.0.0 becomes the pod's loopback address, a Service's name the address of a pod that
it selects, a mount path a local directory, and `cuda` becomes `cpu`.
"""

import base64
import contextlib
import itertools
import random
import re
import signal
import socket
import sys
import time
import traceback
import urllib.request
from pathlib import Path
from threading import Event, Thread

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from masthead_loadtest.local_cluster.process import BackgroundProcess
from masthead_loadtest.local_cluster.programs import fetch_mediamtx, fetch_programs
from tests.integration.kubernetes.control_plane import CACHE_DIRECTORY
from tests.integration.kubernetes.release import Release, get_component, matches_labels

NO_PROXY_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class LocalNode:
    def __init__(self, release: Release, directory, masthead_command=None):
        """`masthead_command` replaces the image's `masthead` executable."""
        self.release, self.directory = release, directory
        self.pods: dict[str, Pod] = {}
        programs = fetch_programs(CACHE_DIRECTORY)
        self.commands = {
            "masthead": masthead_command or [Path(sys.executable).with_name("masthead")],
            "java": [programs.java, "-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true"],
            "redis-server": [programs.redis_server],
            "/mediamtx": [fetch_mediamtx(CACHE_DIRECTORY)],
        }
        self.substitutions = {"/opt/kafka/libs": programs.kafka_jars, "cuda": "cpu"}
        self.closed, self.failures = Event(), []
        self._network, self._addresses = f"127.78.{random.randrange(256)}", {}
        self._watcher = Thread(target=self._watch_pods, daemon=True)
        self._watcher.start()

    def list_running_pods(self, component=None) -> list[Pod]:
        alive = [pod for pod in list(self.pods.values()) if pod.is_alive()]
        return [pod for pod in alive if component in (None, pod.component)]

    def get_address(self, component):
        """Return the address of one of the component's pods, or the address reserved for its first pod."""
        serving = [pod for pod in self.list_running_pods(component) if not pod.deleted.is_set()]
        return serving[-1].address if serving else self._reserve_address(component, 0)

    def format_logs(self):
        tails = {log.parent.name: log.read_text()[-300:] for log in self.directory.glob("*/*.log")}
        return "\n".join([*self.failures, *(f"== {name}\n{tail}" for name, tail in tails.items())])

    def close(self):
        self.closed.set()
        for thread in [self._watcher, *self.pods.values()]:
            thread.join()
        assert not self.failures

    def resolve_service(self, name):
        service = self.release.get("services", name)
        assert service, f"Service {name} does not exist"
        workloads = self.release.list("deployments") + self.release.list("statefulsets")
        templates = [each["spec"]["template"] for each in workloads]
        (pod_template,) = [each for each in templates if matches_labels(service["spec"]["selector"], each)]
        for port in service["spec"]["ports"]:
            assert get_port_number(pod_template["spec"]["containers"][0], port["targetPort"]) == port["port"]
        return self.get_address(get_component(pod_template))

    def _reserve_address(self, component, index):
        return self._addresses.setdefault((component, index), f"{self._network}.{len(self._addresses) + 1}")

    def _watch_pods(self):
        while not self.closed.wait(0.4):
            for spec in self.release.list("pods"):
                uid, component = spec["metadata"]["uid"], get_component(spec)
                if uid not in self.pods:
                    used_addresses = {pod.address for pod in self.list_running_pods(component)}
                    addresses = (self._reserve_address(component, index) for index in itertools.count())
                    self.pods[uid] = Pod(
                        self, spec, next(each for each in addresses if each not in used_addresses)
                    )
                    self.pods[uid].start()
                if "deletionTimestamp" in spec["metadata"]:
                    self.pods[uid].delete()


class Pod(Thread):
    def __init__(self, node: LocalNode, spec, address):
        super().__init__(daemon=True)
        self.name, self.component, self.address = spec["metadata"]["name"], get_component(spec), address
        self.spec, self.container = spec, spec["spec"]["containers"][0]
        self.process: BackgroundProcess | None = None
        self.is_ready, self.restart_count, self.deleted = False, 0, Event()
        self._node, self._release = node, node.release
        self._directory = node.directory / f"{self.name}-{spec['metadata']['uid'][:4]}"
        self._path = node.release.get_api_path("pods", self.name)

    def delete(self):
        self.deleted.set()
        if not self.is_alive():
            delete_options = {"gracePeriodSeconds": 0, "preconditions": {"uid": self.spec["metadata"]["uid"]}}
            self._release.control_plane.request_api("DELETE", self._path, delete_options)

    def run(self):
        try:
            binding = {"metadata": {"name": self.name}, "target": {"name": "local"}}
            if self._release.control_plane.request_api("POST", f"{self._path}/binding", binding):
                self._supervise_containers()
        except Exception:
            self._node.failures.append(traceback.format_exc())
        finally:
            if self.process:
                self.process.stop(signal.SIGKILL)

    def _supervise_containers(self):
        time.sleep(1)  # Helm may not have created the pod's other objects yet.
        for container in self.spec["spec"].get("initContainers", []):
            self._start_container(container)
            while self.process.exit_code is None:
                time.sleep(0.1)
            assert self.process.exit_code == 0, self.process.read_output()
        self._start_container(self.container)
        self._report_status("Running")
        while not (self.deleted.is_set() or self._node.closed.wait(0.1 if self.is_ready else 0.5)):
            if (exit_code := self.process.exit_code) is not None:
                self.is_ready = False
                if self.spec["spec"]["restartPolicy"] == "Never":
                    return self._report_status("Failed" if exit_code else "Succeeded")
                self.restart_count += 1
                self._start_container(self.container)
                self._report_status("Running")
            elif self.is_ready:
                self._throttle_cpu()
            elif all(map(self._run_probe, ["startupProbe", "readinessProbe", "livenessProbe"])):
                self.is_ready, self._cpu_budget_s = True, self.process.cpu_s
                self._report_status("Running")
        if not self._node.closed.is_set():
            self.process.stop(timeout_s=self.spec["spec"]["terminationGracePeriodSeconds"])
        return None

    def _throttle_cpu(self):
        """Enforce the CPU limit in periods of 0.1 s, like the kernel's CFS quota."""
        if limit := self.container["resources"]["limits"].get("cpu"):
            cores = int(limit.removesuffix("m")) / 1000
            self._cpu_budget_s = min(self._cpu_budget_s + cores / 10, self.process.cpu_s + cores / 10)
            self.process.send_signal(
                signal.SIGSTOP if self.process.cpu_s > self._cpu_budget_s else signal.SIGCONT
            )

    def _report_status(self, phase):
        container = {"name": self.container["name"], "image": self.container["image"], "imageID": ""}
        conditions = [{"type": "Ready", "status": str(self.is_ready)}]
        status = {
            "phase": phase,
            "conditions": conditions,
            "containerStatuses": [container | {"ready": self.is_ready, "restartCount": self.restart_count}],
        }
        self._release.control_plane.request_api("PATCH", f"{self._path}/status", {"status": status})

    def _run_probe(self, probe_name):
        probe = self.container.get(probe_name, {})
        with contextlib.suppress(OSError, grpc.RpcError):
            if "grpc" in probe:
                target = f"{self.address}:{probe['grpc']['port']}"
                with grpc.insecure_channel(target, [("grpc.enable_http_proxy", 0)]) as channel:
                    response = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), 2)
                return response.status == response.SERVING
            if http_get := probe.get("httpGet"):
                port = get_port_number(self.container, http_get["port"])
                NO_PROXY_OPENER.open(f"http://{self.address}:{port}{http_get['path']}", None, 2).close()
            elif tcp := probe.get("tcpSocket"):
                socket.create_connection(
                    (self.address, get_port_number(self.container, tcp["port"])), 2
                ).close()
            return True
        return False

    def _start_container(self, container):
        volumes = {each["name"]: each for each in self.spec["spec"].get("volumes", [])}
        mounts = {
            each["mountPath"]: self._directory / each["name"] for each in container.get("volumeMounts", [])
        }
        substitutions = (
            dict.fromkeys(["0.0.0.0", "localhost"], self.address) | self._node.substitutions | mounts
        )
        service = rf"([a-z0-9-]+)\.{self._release.namespace}\.svc"
        pattern = "|".join([service, *(rf"(?<![\w.-]){re.escape(each)}(?![\w.-])" for each in substitutions)])

        def substitute(text):
            return re.sub(
                pattern,
                lambda match: (
                    self._node.resolve_service(match[1]) if match[1] else str(substitutions[match[0]])
                ),
                text,
            )

        for directory in mounts.values():
            directory.mkdir(parents=True, exist_ok=True)
            for name, text in self._read_volume_files(volumes[directory.name]).items():
                (directory / name).write_text(substitute(text))
        variables = {"TMPDIR": str(mounts["/tmp"])} if "/tmp" in mounts else {}

        def expand_variables(text):
            return re.sub(r"\$\((\w+)\)", lambda match: variables[match[1]], substitute(text))

        for each in container.get("env", []):
            if "valueFrom" not in each:
                variables[each["name"]] = expand_variables(each["value"])
                continue
            source = each["valueFrom"]["secretKeyRef"]
            secret = self._release.read_secret(source["name"])
            if source["key"] in secret or not source.get("optional"):
                variables[each["name"]] = secret[source["key"]]
        program, *arguments = container["command"] + container["args"]
        self.process = BackgroundProcess(self._directory, container["name"])
        self.process.start([*self._node.commands[program], *map(expand_variables, arguments)], variables)

    def _read_volume_files(self, volume):
        if "configMap" in volume:
            return self._release.get("configmaps", volume["configMap"]["name"])["data"]
        sources = [volume] if "secret" in volume else volume.get("projected", {}).get("sources") or []
        files = {}
        for source in (each["secret"] for each in sources):
            data = self._release.get("secrets", source.get("name") or source["secretName"])["data"]
            files |= {item["path"]: base64.b64decode(data[item["key"]]).decode() for item in source["items"]}
        return files


def get_port_number(container, port):
    return next(each["containerPort"] for each in container["ports"] if port == each["name"])
