"""Measures the time and memory of complete commands, including start-up."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from masthead_shared.errors import MastheadError


@dataclass(frozen=True)
class CommandResult:
    wall_s: float
    cpu_s: float
    peak_megabytes: float
    stdout: str


@dataclass(frozen=True)
class RunCommandResult(CommandResult):
    summary: dict[str, Any]

    @property
    def fps(self) -> float:
        return float(self.summary["frames"] / self.wall_s)


def time_python(*arguments: object) -> CommandResult:
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start_s = time.perf_counter()
        process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=stdout, stderr=stderr)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - start_s
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode:
            raise MastheadError(f"{arguments} failed: {stderr.read().strip()}")
        kilobytes = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
        return CommandResult(wall_s, usage.ru_utime + usage.ru_stime, kilobytes * 1024 / 1e6, stdout.read())


def time_masthead(*arguments: object) -> CommandResult:
    return time_python("-m", "masthead", *arguments)


def time_run_command(video: Path, *options: object) -> RunCommandResult:
    with tempfile.TemporaryDirectory() as output_directory:
        result = time_masthead("run", video, "--out", output_directory, *options)
        (summary,) = Path(output_directory).glob("*/summary.json")
        return RunCommandResult(**vars(result), summary=json.loads(summary.read_bytes()))
