"""Renders `report.html`: a self-contained file in which every value is HTML-escaped."""

import os
from base64 import b64encode
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from masthead.outputs import formatting
from masthead.outputs.coordinates import FORMAT_NAMES, format_coordinates
from masthead.outputs.labels import Priority
from masthead_shared.geometry.boxes import to_tuple
from masthead_shared.tracks.enum_names import ALERT_REASONS

REPORT_FILE = "report.html"
TICK_STEPS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)
MAX_TICKS = 8


def render_template(template: str, **values: object) -> Iterator[str]:
    return _get_environment().get_template(template).generate(**values)


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        format_area=formatting.format_area,
        format_count=formatting.format_count,
        format_distance=formatting.format_distance,
        format_duration=formatting.format_duration,
        format_timestamp=formatting.format_timestamp,
        compute_ticks=_compute_ticks,
        to_data_url=lambda jpeg: "data:image/jpeg;base64," + b64encode(jpeg).decode(),
        to_hex_color=lambda color: "#" + bytes(color).hex(),
        to_box=to_tuple,
        quote_path=lambda path: quote(os.fsencode(path)),
    )
    environment.globals.update(
        Priority=Priority,
        ALERT_REASONS=ALERT_REASONS,
        FORMAT_NAMES=FORMAT_NAMES,
        format_coordinates=format_coordinates,
    )
    return environment


def _compute_ticks(duration_s: float) -> range:
    """Return round times for the timeline's axis, leaving space for a label at the right edge."""
    hours_s = 3600 * (int(duration_s / 3600 / MAX_TICKS) + 1)
    step_s = next((step for step in TICK_STEPS_S if duration_s / step <= MAX_TICKS), hours_s)
    return range(0, int(duration_s * 0.94) + 1, step_s)
