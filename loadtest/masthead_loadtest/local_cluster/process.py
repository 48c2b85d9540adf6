"""A background process with a log file, and a PID file through which a later command finds it."""

import contextlib
import os
import signal
import socket
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import psutil

from masthead_loadtest.polling import wait_until
from masthead_shared.errors import MastheadError

LOOPBACK = "127.0.0.1"


def find_free_port() -> int:
    with socket.socket() as test_socket:
        test_socket.bind((LOOPBACK, 0))
        return int(test_socket.getsockname()[1])


def require_free_port(port: int) -> None:
    with socket.socket() as test_socket:
        test_socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            test_socket.bind((LOOPBACK, port))
        except OSError as error:
            raise MastheadError(
                f"{LOOPBACK}:{port}: is in use. Stop the process that listens on it."
            ) from error


class BackgroundProcess:
    def __init__(self, directory: Path, name: str) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.name, self.log_path, self._pid_file = name, directory / f"{name}.log", directory / f"{name}.pid"
        self._child: subprocess.Popen[bytes] | None = None
        self._log_offset = 0

    def start(self, command: Sequence[str | Path], environment: Mapping[str, str] | None = None) -> None:
        with self.log_path.open("ab") as log:
            self._log_offset = log.tell()
            self._child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | dict(environment or {}),
                start_new_session=True,
            )
        self._pid_file.write_text(
            f"{self._child.pid} {_get_start_since_boot_s(psutil.Process(self._child.pid))}"
        )

    @property
    def process(self) -> psutil.Process | None:
        """None unless it is running. The recorded start time guards against PID reuse."""
        if self._child:
            self._child.poll()
        with contextlib.suppress(FileNotFoundError, psutil.NoSuchProcess):
            pid, start_since_boot_s = self._pid_file.read_text().split()
            process = psutil.Process(int(pid))
            if (
                abs(_get_start_since_boot_s(process) - float(start_since_boot_s)) < 1
                and process.status() != psutil.STATUS_ZOMBIE
            ):
                return process
        return None

    @property
    def exit_code(self) -> int | None:
        return self._child.poll() if self._child else None

    @property
    def cpu_s(self) -> float:
        process = self.process
        return float(sum(process.cpu_times()[:2])) if process else 0.0

    def read_output(self) -> str:
        """Return the log output since the last start."""
        return self.log_path.read_bytes()[self._log_offset :].decode(errors="replace")

    def wait_until_ready(self, is_ready: Callable[[], bool], timeout_s: float = 180) -> None:
        """Kill the process and raise MastheadError if it exits or `timeout_s` expires first."""

        def check_ready() -> bool:
            if not (ready := is_ready()) and self.process is None:
                raise ChildProcessError
            return ready

        try:
            wait_until(check_ready, timeout_s, interval_s=0.05)
        except (ChildProcessError, TimeoutError) as error:
            last_line = self.read_output().strip().rpartition("\n")[2]
            self.stop(signal.SIGKILL)
            raise MastheadError(
                f"{self.name} did not start ({last_line[:300]}). Read {self.log_path}."
            ) from error

    def wait_until_logged(self, *phrases: str) -> None:
        self.wait_until_ready(lambda: all(phrase in self.read_output() for phrase in phrases))

    def send_signal(self, signal_number: signal.Signals) -> None:
        if process := self.process:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(signal_number)

    def stop(self, signal_number: signal.Signals = signal.SIGTERM, timeout_s: float = 30) -> None:
        """Send `signal_number`, and SIGKILL if the process has not exited after `timeout_s`."""
        self.send_signal(signal_number)
        self.send_signal(signal.SIGCONT)
        try:
            wait_until(lambda: self.process is None, timeout_s)
        except TimeoutError:
            self.stop(signal.SIGKILL)
        if self._child:
            self._child.wait()
        self._pid_file.unlink(missing_ok=True)


def _get_start_since_boot_s(process: psutil.Process) -> float:
    """Return the start time relative to boot, which changes to the system clock do not affect."""
    return float(process.create_time() - psutil.boot_time())
