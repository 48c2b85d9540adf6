"""The sections of the accuracy report. Each is measured by the module of its name."""

import sys
import time
from importlib import import_module
from pathlib import Path

SECTIONS = (
    "tiles",
    "found-first",
    "detection",
    "generalization",
    "tracking",
    "false-alarms",
    "end-to-end",
    "metrics",
)
SLOWEST = ("generalization", "false-alarms", "tiles", "tracking", "end-to-end")


def render_section(section: str, held_out_model: Path | None) -> str:
    from masthead_loadtest.accuracy.datasets import list_detectors
    from masthead_loadtest.accuracy.markdown import to_markdown

    started_s = time.process_time()
    module = import_module(f"masthead_loadtest.accuracy.{section.replace('-', '_')}")
    text = "\n".join(map(to_markdown, module.measure_section(list_detectors(held_out_model))))
    print(f"{section}: done in {time.process_time() - started_s:.0f} s of its own CPU time", file=sys.stderr)
    return text
