"""MediaMTX on loopback, and a simulated camera that publishes to it."""

import contextlib
import json
from collections.abc import Callable, Mapping
from fractions import Fraction
from pathlib import Path
from threading import Event, Thread

import av

from masthead_loadtest.local_cluster.process import LOOPBACK, BackgroundProcess, find_free_port
from masthead_shared.arrays import Pixels
from masthead_shared.pacing import Pacer

_CONTAINER_FORMATS = {"rtsp": "rtsp", "rtsps": "rtsp", "rtmp": "flv", "udp": "mpegts"}
_ENCODER_OPTIONS = {"preset": "ultrafast", "tune": "zerolatency", "crf": "18"}
_TIMEOUT_US = "1000000"


class MediaServer(BackgroundProcess):
    """Relays RTSP and RTMP. All other protocols are disabled."""

    def __init__(
        self,
        executable: Path,
        directory: Path,
        *,
        login: str = "",
        config_overrides: Mapping[str, object] | None = None,
    ) -> None:
        """If `login` is set, as `user:password`, readers must authenticate with it."""
        super().__init__(directory, "mediamtx")
        self._ports = {"rtsp": find_free_port(), "rtmp": find_free_port()}
        self._command = [executable, directory / "mediamtx.yml"]
        user, _, password = login.partition(":")
        config = {
            **dict.fromkeys(["api", "metrics", "pprof", "playback", "hls", "webrtc", "srt"], False),
            "rtspTransports": ["tcp"],
            **{f"{scheme}Address": f"{LOOPBACK}:{port}" for scheme, port in self._ports.items()},
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": user or "any", "pass": password, "permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": {}},
            **(config_overrides or {}),
        }
        self._command[1].write_text(json.dumps(config))

    def get_url(self, scheme: str, path: str = "live/drone") -> str:
        return f"{scheme}://{LOOPBACK}:{self._ports[scheme]}/{path}"

    def launch(self) -> None:
        self.start(self._command)
        self.wait_until_logged("[RTMP]")


class SimulatedCamera:
    """Publishes in real time and reconnects, as a drone does. Frames due while disconnected are skipped."""

    def __init__(
        self, url: str, render_frame: Callable[[int], Pixels], fps: int = 15, intra_interval_frames: int = 5
    ) -> None:
        self.size: tuple[int, int] | None = None
        """Overrides the frames' width and height from the next connection on."""
        self.sent_frame_count = 0
        self._url, self._render_frame, self._fps = url, render_frame, fps
        self._encoder_options = _ENCODER_OPTIONS | {"g": str(intra_interval_frames)}
        self._pacer, self._closed = Pacer(), Event()
        self._thread = Thread(target=self._publish_with_reconnect, name="camera", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join(10)

    def _publish_with_reconnect(self) -> None:
        while not self._closed.wait(0.05):
            with contextlib.suppress(av.FFmpegError):
                self._publish()

    def _publish(self) -> None:
        scheme = self._url.partition(":")[0]
        options = {"rtsp_transport": "tcp", "timeout": _TIMEOUT_US} if scheme == "rtsp" else {}
        with av.open(
            self._url, "w", _CONTAINER_FORMATS[scheme], options | {"flush_packets": "1"}
        ) as container:
            video = container.add_stream("libx264", self._fps, self._encoder_options)
            video.cctx.width, video.cctx.height = self.size or self._render_frame(0).shape[1::-1]
            video.cctx.thread_count = 1
            first_index = index = round(self._pacer.media_time_s * self._fps)
            while self._pacer.wait_until_due(index / self._fps, self._closed):
                frame = av.VideoFrame.from_ndarray(self._render_frame(index), "rgb24")
                frame.pts, frame.time_base = index - first_index, Fraction(1, self._fps)
                container.mux(video.encode(frame))
                self.sent_frame_count, index = self.sent_frame_count + 1, index + 1
