"""Reads a live source on a background thread while a test manipulates its server."""

from itertools import pairwise
from pathlib import Path
from threading import Event, Thread

import pytest

from masthead_ingest.frame import Frame
from masthead_ingest.settings import IngestSettings
from masthead_ingest.sources.factory import open_source
from masthead_loadtest.local_cluster.media_server import MediaServer
from masthead_loadtest.local_cluster.programs import fetch_mediamtx
from masthead_loadtest.polling import wait_until
from masthead_shared.v1.header_pb2 import End, Gap


def build_media_server(directory, **options) -> MediaServer:
    return MediaServer(fetch_mediamtx(Path(__file__).parents[2] / ".cache"), directory, **options)


class BackgroundReader:
    def __init__(self, url, follow_redirects=True, **settings):
        settings = IngestSettings(**{"live_max_retry_s": 0.3, **settings})
        self.source = open_source(url, settings, follow_redirects=follow_redirects)
        self.items, self.error = [], None
        self.enabled, self._stop = Event(), Event()
        self.enabled.set()
        self._thread = Thread(target=self._read_items, daemon=True)
        self._thread.start()

    @property
    def frames(self) -> list[Frame]:
        return [item for item in self.items if not isinstance(item, Gap | End)]

    @property
    def gaps(self):
        return [item for item in self.items if isinstance(item, Gap)]

    def wait_for_frames(self, count=10):
        """Wait for `count` new consecutive frames."""
        start = len(self.items)

        def has_frames():
            assert self.error is None
            latest = self.items[start:][-count:]
            return len(latest) == count and not any(isinstance(item, Gap | End) for item in latest)

        wait_until(has_frames, 60)

    def wait_for_gaps(self, count):
        expected_count = len(self.gaps) + count
        wait_until(lambda: len(self.gaps) >= expected_count, 60)

    def wait_for_end(self):
        wait_until(lambda: not self._thread.is_alive(), 60)

    def close(self):
        self._stop.set()
        self.enabled.set()
        self.wait_for_end()

    def assert_time_is_covered(self):
        """Frame indices and times increase, and gaps cover every long interval between frames."""
        for earlier, later in pairwise(self.frames):
            assert earlier.index < later.index
            assert earlier.time_s < later.time_s
        covered_until_s = 0
        for item in list(self.items):
            if isinstance(item, Gap):
                assert item.start_s <= covered_until_s <= item.end_s
                covered_until_s = item.end_s
            elif not isinstance(item, End):
                assert item.time_s == pytest.approx(covered_until_s, abs=0.51)
                covered_until_s = item.time_s

    def _read_items(self):
        try:
            for item in self.source.read_until(self._stop.is_set):
                self.items.append(item)
                self.enabled.wait()
        except Exception as error:
            self.error = error
