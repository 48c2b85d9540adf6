"""etcd, kube-apiserver and kube-controller-manager on loopback, with the real helm and kubectl."""

import json
import os
import secrets
import subprocess
from pathlib import Path

import requests
import yaml

from masthead_loadtest.local_cluster.process import LOOPBACK, BackgroundProcess, find_free_port
from masthead_loadtest.local_cluster.programs import fetch_kubernetes

ROOT = Path(__file__).parents[3]
CACHE_DIRECTORY = ROOT / ".cache"
CONTROLLERS = "deployment,replicaset,statefulset,job,horizontalpodautoscaling,garbagecollector"


class ControlPlane:
    def __init__(self, directory, certificate, helm):
        self.directory, self.certificate = directory, certificate
        self.programs = fetch_kubernetes(CACHE_DIRECTORY) | {"helm": helm}
        self.url = f"https://{LOOPBACK}:{find_free_port()}"
        self.tokens = {user: secrets.token_hex(16) for user in ("admin", "nobody")}
        self.kubeconfig = directory / "kubeconfig"
        self.environment = os.environ | {
            "KUBECONFIG": str(self.kubeconfig),
            **dict.fromkeys(
                ["KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME"], str(directory / "cache")
            ),
        }
        self._session = requests.Session()
        self._session.trust_env, self._session.verify = False, str(certificate.file)
        self._session.headers["Authorization"] = f"Bearer {self.tokens['admin']}"
        self._processes = []

    def launch(self):
        self._write_credentials()
        etcd_url, etcd_peer_url = (f"http://{LOOPBACK}:{find_free_port()}" for _ in range(2))
        self._start_process(
            "etcd",
            f"--data-dir={self.directory / 'etcd'} --unsafe-no-fsync",
            f"--initial-cluster=default={etcd_peer_url}",
            f"--listen-client-urls={etcd_url} --advertise-client-urls={etcd_url}",
            f"--listen-peer-urls={etcd_peer_url} --initial-advertise-peer-urls={etcd_peer_url}",
        )
        certificate_file, key = self.certificate.file, self.certificate.key_file
        self._start_process(
            "kube-apiserver",
            f"--etcd-servers={etcd_url} --secure-port={self.url.rpartition(':')[2]}",
            f"--bind-address={LOOPBACK} --advertise-address={LOOPBACK} --endpoint-reconciler-type=none",
            f"--tls-cert-file={certificate_file} --tls-private-key-file={key}",
            "--service-cluster-ip-range=127.77.0.0/22",
            f"--service-account-issuer={self.url} --service-account-key-file={key}",
            f"--service-account-signing-key-file={key} --token-auth-file={self.directory / 'tokens.csv'}",
            "--authorization-mode=RBAC",
        ).wait_until_ready(self._is_ready)
        self._start_process(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig} --controllers={CONTROLLERS}",
            "--leader-elect=false --secure-port=0",
            "--horizontal-pod-autoscaler-sync-period=2s --kube-api-qps=200 --kube-api-burst=200",
        )

    def stop(self):
        for process in reversed(self._processes):
            process.stop(timeout_s=0)

    def request_api(self, method, path, body=None, **parameters):
        """Return the JSON response, or None for status 404 or 409. PATCH uses a JSON merge patch."""
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        response = self._session.request(
            method,
            self.url + path,
            parameters,
            body and json.dumps(body),
            {"Content-Type": content_type},
            timeout=60,
        )
        if response.status_code in (404, 409):
            return None
        assert response.ok, response.text
        return response.json()

    def run(self, program, *arguments, stdin=None, expect_success=True):
        """Return the output. With `expect_success`, any output on stderr, such as a warning, fails."""
        command = [self.programs[program], *map(str, arguments)]
        result = subprocess.run(command, input=stdin, env=self.environment, capture_output=True, text=True)
        if expect_success:
            assert (result.returncode, result.stderr) == (0, ""), result.stdout + result.stderr
            return result.stdout
        assert result.returncode, result.stdout
        return result.stdout + result.stderr

    def apply(self, *objects):
        self.run("kubectl", "apply", "--server-side", "-f", "-", stdin=yaml.safe_dump_all(objects))

    def _start_process(self, name, *options):
        self._processes.append(BackgroundProcess(self.directory, name))
        self._processes[-1].start([self.programs[name], *" ".join(options).split()])
        return self._processes[-1]

    def _is_ready(self):
        try:
            return self._session.get(f"{self.url}/readyz", timeout=5).ok
        except requests.RequestException:
            return False

    def _write_credentials(self):
        """Write the token file and a kubeconfig with one context per user. `nobody` has no permissions."""
        groups = {"admin": "system:masters", "nobody": "guests"}
        lines = [f"{token},{user},{user},{groups[user]}\n" for user, token in self.tokens.items()]
        (self.directory / "tokens.csv").write_text("".join(lines))
        server = {"server": self.url, "certificate-authority": str(self.certificate.file)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "admin",
            "clusters": [{"name": "local", "cluster": server}],
            "users": [{"name": user, "user": {"token": token}} for user, token in self.tokens.items()],
            "contexts": [{"name": user, "context": {"cluster": "local", "user": user}} for user in groups],
        }
        self.kubeconfig.write_text(json.dumps(config))
        self.kubeconfig.chmod(0o600)
