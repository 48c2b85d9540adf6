"""`masthead serve` as a background process."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from masthead_loadtest.local_cluster.process import LOOPBACK, BackgroundProcess
from masthead_shared.rpc.settings import GRPC_SERVICE_NAMES
from masthead_shared.service_names import STAGES

ALL_SERVICES = ("ingest", *STAGES, "evaluation")
SettingsLayer = Mapping[str, Mapping[str, object]]
"""Settings by section and field."""


def merge_layers(*layers: SettingsLayer) -> dict[str, dict[str, object]]:
    values: dict[str, dict[str, object]] = {}
    for layer in layers:
        for section, fields in layer.items():
            values.setdefault(section, {}).update(fields)
    return values


class ServiceProcess(BackgroundProcess):
    def __init__(self, directory: Path, name: str, services: Sequence[str], settings: SettingsLayer) -> None:
        super().__init__(directory, name)
        self.services = tuple(services)
        self.command = [sys.executable, "-m", "masthead", "serve", *services]
        self._environment = {
            f"MASTHEAD_{section}__{field}".upper(): value if isinstance(value, str) else json.dumps(value)
            for section, fields in settings.items()
            for field, value in fields.items()
        }

    def launch(self, *, wait: bool = True) -> None:
        self.start(self.command, self._environment)
        if wait:
            self.wait_until_serving()

    def wait_until_serving(self) -> None:
        """Wait until its servers are listening and each of its stages has joined its consumer group."""
        phrases = [f"the {name} owns partitions" for name in self.services if name in STAGES]
        phrases += ["gRPC is on port"] if set(self.services) & set(GRPC_SERVICE_NAMES) else []
        phrases += ["the gateway has caught up"] if "gateway" in self.services else []
        self.wait_until_logged("with metrics on port", *phrases)

    @property
    def address(self) -> str:
        """The address of its gRPC server."""
        return f"{LOOPBACK}:{self._find_logged_port('gRPC is on port')}"

    @property
    def console_url(self) -> str:
        """The console's URL, which includes the token if the gateway generated one."""
        if links := re.findall(r"^Console: (\S+)", self.read_output(), re.MULTILINE):
            return str(links[-1])
        return f"http://{LOOPBACK}:{self._find_logged_port('the console is on port')}/"

    @property
    def metrics_port(self) -> int:
        return self._find_logged_port("with metrics on port")

    def _find_logged_port(self, phrase: str) -> int:
        return int(re.findall(rf"{phrase} (\d+)", self.read_output())[-1])
