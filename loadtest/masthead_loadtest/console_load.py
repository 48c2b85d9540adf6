"""Publishes many scripted streams and their previews to a console in real time."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread

import numpy as np

from masthead.console import Console
from masthead_loadtest.scripted import HEIGHT, KEYFRAME_INTERVAL_S, WIDTH, ScriptedFlight, ScriptedTarget
from masthead_loadtest.simulator.training_images import render_training_image
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.frames.previews import LARGE_PX, SMALL_PX, encode_preview
from masthead_shared.pacing import Pacer
from masthead_shared.v1.console_pb2 import Preview

LABELS = ("swimmer", *["unknown"] * 12, *["boat", "float"] * 6)
"""Assigned round-robin. Swimmers and unknown objects raise alerts."""


@contextmanager
def generate_console_load(
    console: Console, stream_count: int, track_count: int
) -> Iterator[list[ScriptedFlight]]:
    rng, stop = np.random.default_rng(0), Event()
    flights = [ScriptedFlight(f"drone {index + 1}", north_m=90 * index) for index in range(stream_count)]
    targets_by_flight: list[list[ScriptedTarget]] = [[] for _ in flights]
    for index, label in zip(range(track_count), itertools.cycle(LABELS)):
        x, y = rng.uniform(20, [WIDTH - 20, HEIGHT - 20]).tolist()
        targets_by_flight[index % stream_count].append(
            ScriptedTarget(index // stream_count + 1, label, x, y, color=index % 7)
        )
    frame = FrameBuffer.from_rgb(render_training_image(0, 1, WIDTH, HEIGHT)[0])
    jpegs = {width_px: encode_preview(frame, width_px) for width_px in (SMALL_PX, LARGE_PX)}
    for flight, targets in zip(flights, targets_by_flight, strict=True):
        for target in targets:
            if target.label in ("swimmer", "unknown"):
                console.handle_message(flight.create_alert(target))

    def publish_updates() -> None:
        pacer = Pacer()
        # Ticks that are missed under load are skipped, not sent in a burst.
        while pacer.wait_until_due(
            (pacer.media_time_s // KEYFRAME_INTERVAL_S + 1) * KEYFRAME_INTERVAL_S, stop
        ):
            for flight, targets in zip(flights, targets_by_flight, strict=True):
                flight.east_m += 1
                console.handle_message(update := flight.observe_targets(*targets))
                if width_px := console.previews.get_requested_width_px(flight.run_id):
                    console.previews.put(Preview(update=update, jpeg=jpegs[width_px]))

    publisher = Thread(target=publish_updates, daemon=True)
    publisher.start()
    try:
        yield flights
    finally:
        stop.set()
        publisher.join()
