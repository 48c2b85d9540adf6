"""Console latency in Chromium, which renders in software on the same cores as the services."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from datetime import datetime
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

import numpy as np

from masthead.console import serve_console
from masthead.settings import Settings
from masthead_loadtest.benchmarks import inputs
from masthead_loadtest.benchmarks.metrics import Metric
from masthead_loadtest.browser import open_chromium
from masthead_loadtest.console_load import generate_console_load
from masthead_loadtest.local_cluster.deployment import open_local_deployment
from masthead_loadtest.local_cluster.services import ALL_SERVICES
from masthead_loadtest.scripted import ScriptedTarget
from masthead_loadtest.simulator.scenario import Scenario, Target

if TYPE_CHECKING:
    from playwright.sync_api import Browser, Page

STREAM_COUNT, TRACK_COUNT = 16, 500
SURFACING_SCENARIO = Scenario(
    seed=111,
    width=1280,
    height=720,
    duration_s=20,
    camera="hover",
    targets=tuple(
        Target(kind="swimmer", east_m=4.5 * index - 25, north_m=(-1) ** index * 8, appears_s=4 + index)
        for index in range(12)
    ),
)

# A timer set in an animation frame runs once that frame has been drawn.
_TIMING_SCRIPT = """
window.timings = { shown: {}, keys: [], frames: [] };
const afterDrawing = (callback) => requestAnimationFrame(() => setTimeout(callback));
new MutationObserver((changes) => {
  const added = changes.flatMap((change) => [...change.addedNodes]);
  const ids = added.map((node) => node.dataset?.id).filter(Boolean);
  if (ids.length > 0) afterDrawing(() => ids.forEach((id) => (timings.shown[id] ??= Date.now())));
}).observe(document, { childList: true, subtree: true });
addEventListener("keydown", ({ timeStamp }) => {
  afterDrawing(() => timings.keys.push(performance.now() - timeStamp));
});
"""
_FRAME_TIMING_SCRIPT = (
    "(function count(ms) { timings.frames.push(ms); requestAnimationFrame(count); })(performance.now())"
)
_PUBLISH_TIMES_SCRIPT = """async () => {
  const { state } = await import("./static/state.js");
  return Object.fromEntries([...state.alerts.values()].map((alert) => [alert.id, alert.time]));
}"""


def benchmark_console_latency(scenario: Scenario = SURFACING_SCENARIO) -> Iterator[Metric]:
    """From an alert's publication until Chromium has drawn it, on a simulated 720p30 flight in real time"""
    video = inputs.get_simulated_video(scenario)
    with open_chromium() as browser:
        for mode, measure in (
            ("Embedded", _measure_embedded_delays_ms),
            ("Cluster", _measure_cluster_delays_ms),
        ):
            yield Metric(mode, _format_percentiles(measure(browser, video)), "under 1 s")


def benchmark_console_load(duration_s: int = 30) -> Iterator[Metric]:
    """The console with 16 scripted streams and 500 tracks, half of them with alerts, at 1600 x 900"""
    settings = Settings.model_validate({"gateway": {"port": 0}})
    with ExitStack() as stack:
        browser = stack.enter_context(open_chromium())
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        console = stack.enter_context(serve_console(settings, Path(directory), Event()))
        flights = stack.enter_context(generate_console_load(console, STREAM_COUNT, TRACK_COUNT))
        page = _open_page(browser, console.link)
        page.wait_for_timeout(3000)
        page.evaluate(_FRAME_TIMING_SCRIPT)
        started_s, started_cpu_s, alert_ids = time.monotonic(), time.process_time(), []
        for index in range(duration_s):
            console.handle_message(
                alert := flights[index % STREAM_COUNT].create_alert(ScriptedTarget(1000 + index))
            )
            alert_ids.append(alert.id)
            for _ in range(3):
                page.wait_for_timeout(310)
                page.keyboard.press("j")
        cores = (time.process_time() - started_cpu_s) / (time.monotonic() - started_s)
        timings = page.evaluate("timings")
        yield Metric(
            "From a new alert to the screen",
            _format_percentiles(_read_delays_ms(page, alert_ids)),
            "under 1 s",
        )
        yield Metric("From a key to the screen", _format_percentiles(timings["keys"]))
        yield Metric("Between animation frames", _format_percentiles(np.diff(timings["frames"]).tolist()))
        yield Metric("CPU of the gateway, with the script that feeds it", f"{cores:.0%} of a core")


def _measure_embedded_delays_ms(browser: Browser, video: Path) -> list[float]:
    command = [sys.executable, "-m", "masthead", "run", str(video), "--console", "--no-video", "--out"]
    environment = os.environ | {"MASTHEAD_GATEWAY__PORT": "0"}
    with (
        tempfile.TemporaryDirectory() as directory,
        subprocess.Popen([*command, directory], stdout=subprocess.PIPE, env=environment, text=True) as run,
    ):
        try:
            assert run.stdout
            return _collect_delays_until_end(
                _open_page(browser, run.stdout.readline().removeprefix("Console: ").strip())
            )
        finally:
            run.send_signal(signal.SIGINT)
            run.communicate()


def _measure_cluster_delays_ms(browser: Browser, video: Path) -> list[float]:
    with open_local_deployment() as deployment:
        _, gateway = deployment.start_services(ALL_SERVICES, ["gateway"])
        page = _open_page(browser, gateway.console_url)
        deployment.add_stream(video, "flight", paced=True)
        return _collect_delays_until_end(page)


def _open_page(browser: Browser, url: str) -> Page:
    page = browser.new_page(viewport={"width": 1600, "height": 900})
    page.add_init_script(_TIMING_SCRIPT)
    page.goto(url)
    return page


def _collect_delays_until_end(page: Page) -> list[float]:
    with closing(page):
        page.get_by_text(re.compile("Every stream has ended")).wait_for(timeout=300_000)
        return _read_delays_ms(page, list(page.evaluate(_PUBLISH_TIMES_SCRIPT)))


def _read_delays_ms(page: Page, alert_ids: Sequence[str]) -> list[float]:
    publish_times, shown_ms = page.evaluate(_PUBLISH_TIMES_SCRIPT), page.evaluate("timings.shown")
    drawn_ids = (alert_id for alert_id in alert_ids if alert_id in shown_ms)
    return [
        shown_ms[alert_id] - datetime.fromisoformat(publish_times[alert_id]).timestamp() * 1000
        for alert_id in drawn_ids
    ]


def _format_percentiles(times_ms: Sequence[float]) -> str:
    median, p95 = np.percentile(times_ms, [50, 95])
    return f"median {median:.0f} ms, 95% {p95:.0f} ms, worst {max(times_ms):.0f} ms of {len(times_ms)}"
