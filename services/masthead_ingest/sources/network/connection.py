"""Demuxes one connection to a live source. FFmpeg is restricted to that source's protocols and formats."""

import errno
import ipaddress
import ssl
from collections.abc import Iterator

import av
from av.container import InputContainer

from masthead_ingest.settings import IngestSettings
from masthead_ingest.sources.network.errors import (
    CLOSED,
    NOT_FOUND,
    TIMED_OUT,
    UNAUTHORIZED,
    StreamConnectionError,
)
from masthead_ingest.sources.network.http import HttpClient
from masthead_ingest.sources.network.stream_url import StreamUrl
from masthead_ingest.video.demuxer import DemuxedPacket, Demuxer

_PROTOCOLS_AND_FORMATS = {
    "rtsp": ("tcp", "rtsp,mpegts"),
    "rtsps": ("tcp,tls", "rtsp,mpegts"),
    "rtmp": ("rtmp,tcp", "flv,live_flv"),
    "rtmps": ("rtmps,tcp,tls", "flv,live_flv"),
    "udp": ("udp", "mpegts"),
    "http": ("none", "mpegts,flv,live_flv,mov,matroska,mpjpeg,h264,hevc"),
}
"""None of these formats references other files or URLs, as HLS, DASH, SDP and concat do.

FFmpeg follows an RTSP redirect only if its scheme is among the protocols, so `rtsp` must not be listed.
"""
_PROBE_DURATION_US = 300_000
_UDP_BUFFER_BYTES = 8 << 20
_MAX_FRAME_RATE = 240


class NetworkDemuxer(Demuxer):
    """Raises only StreamConnectionError, because FFmpeg's errors quote the URL."""

    def __init__(self, address: StreamUrl, settings: IngestSettings, http: HttpClient | None) -> None:
        self.body = http.get_body() if http else None
        no_video_error = StreamConnectionError("the stream holds no video that can be decoded")
        super().__init__(self._open_container(address, settings), no_video_error, _MAX_FRAME_RATE)

    def read_packets(self) -> Iterator[DemuxedPacket]:
        """Yield the video and data packets. For RTSP, a server crash is indistinguishable from the end."""
        error = None
        try:
            for serial, data in enumerate(self._container.demux(self.video, *self._container.streams.data)):
                if data.size:
                    packet = self._wrap_packet(data)
                    data.pts = serial  # The decoder matches frames by pts, which a source may omit or repeat.
                    yield packet
        except av.FFmpegError as ffmpeg_error:
            error = _translate_error(ffmpeg_error)
        if error := (self.body and self.body.error) or error:
            raise error

    def close(self) -> None:
        super().close()
        if self.body:
            self.body.close()

    def _open_container(self, address: StreamUrl, settings: IngestSettings) -> InputContainer:
        try:
            return av.open(
                self.body or _build_ffmpeg_url(address),
                "r",
                container_options=_build_options(address, settings),
                timeout=None if self.body else settings.live_timeout_s,
            )
        except av.FFmpegError as ffmpeg_error:
            error = _translate_error(ffmpeg_error)
            if ffmpeg_error.errno == errno.EIO:  # FFmpeg uses this code for all three causes.
                error = StreamConnectionError("the stream is absent, or its login or certificate was refused")
            if ffmpeg_error.errno == errno.EINVAL and address.scheme.startswith("rtsp"):
                error = StreamConnectionError(
                    "the server redirects, which is not followed, or its reply is invalid"
                )
        if self.body:
            self.body.close()
            error = self.body.error or StreamConnectionError(
                "the source sends no video stream", "Use the URL of the stream, not of a page or a playlist"
            )
        raise error


def _build_ffmpeg_url(address: StreamUrl) -> str:
    if address.scheme != "udp":
        return address.url
    host = f"[{address.host}]" if ":" in address.host else address.host
    return f"udp://{host}:{address.port}?{address.parts.query}".rstrip("?")


def _build_options(address: StreamUrl, settings: IngestSettings) -> dict[str, str]:
    protocols, formats = _PROTOCOLS_AND_FORMATS["http" if address.is_http else address.scheme]
    options = {
        "protocol_whitelist": protocols,
        "format_whitelist": formats,
        "analyzeduration": str(_PROBE_DURATION_US),
    }
    if address.scheme.startswith("rtsp"):
        options |= {"rtsp_transport": "tcp", "allowed_media_types": "video+data"}
    if "tls" in protocols:  # FFmpeg does not verify certificates by default.
        ca_file = settings.live_ca_file or ssl.get_default_verify_paths().cafile
        options |= {"tls_verify": "1"} | ({"ca_file": str(ca_file)} if ca_file else {})
    if address.scheme == "udp":
        options |= {"buffer_size": str(_UDP_BUFFER_BYTES), "overrun_nonfatal": "1"}
        if not _is_multicast(address.host):  # Without localaddr, FFmpeg binds every interface.
            options["localaddr"] = address.host
    return options


def _is_multicast(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_multicast
    except ValueError:
        return False


def _translate_error(error: av.FFmpegError) -> StreamConnectionError:
    match error:
        case av.error.HTTPUnauthorizedError() | av.error.HTTPForbiddenError():
            return StreamConnectionError(*UNAUTHORIZED)
        case av.error.HTTPNotFoundError():
            return StreamConnectionError(NOT_FOUND)
        case av.error.ExitError() | TimeoutError():
            return StreamConnectionError(TIMED_OUT)
        case EOFError():
            return StreamConnectionError(CLOSED)
    return StreamConnectionError(f"the connection failed ({str(error.strerror).lower()})")
