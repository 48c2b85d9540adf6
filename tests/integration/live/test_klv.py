from fractions import Fraction
from threading import Event

import av
import pytest

from masthead_ingest.segmenter import create_run_header, segment_real_time_source
from masthead_ingest.settings import IngestSettings
from masthead_ingest.sources.factory import open_source
from masthead_ingest.telemetry.formats.klv import UNIVERSAL_KEY
from masthead_shared.frames.store import MemoryFrameStore
from masthead_shared.settings import PlayerSettings
from tests.support.clips import segment_source, write_video

START_UTC_S = 1_700_000_000


def build_klv_packet(utc_s, latitude):
    items = {
        2: round(utc_s * 1e6).to_bytes(8),
        13: round(latitude / 90 * (2**31 - 1)).to_bytes(4),
        14: b"\1" * 4,
    }
    body = b"".join(bytes([tag, len(value)]) + value for tag, value in items.items()) + b"\1\2"
    checksummed = UNIVERSAL_KEY + bytes([len(body) + 2]) + body
    return checksummed + ((256 * sum(checksummed[::2]) + sum(checksummed[1::2])) % 65_536).to_bytes(2)


def read_live_headers(start_http_server, path):
    settings = IngestSettings(live_outage_after_s=20, live_max_backlog_s=60)
    source = open_source(start_http_server(lambda request: request.reply(path.read_bytes())).url, settings)
    segments = segment_real_time_source(
        source,
        create_run_header("klv"),
        MemoryFrameStore(),
        settings,
        PlayerSettings(thin_after_s=60, skip_after_s=60),
        is_stopped=Event().is_set,
        get_published_count=lambda: 2**32,
    )
    return [segment.header for segment in segments if segment.frames]


def test_live_klv_sets_position_and_capture_time_of_each_keyframe(start_http_server, tmp_path):
    with av.open(write_video(tmp_path / "a.ts", 45)) as plain, av.open(tmp_path / "klv.ts", "w") as out:
        video, data = out.add_stream_from_template(plain.streams.video[0]), out.add_data_stream("klv")
        for index, packet in enumerate(packet for packet in plain.demux() if packet.size):
            klv_packet = av.Packet(build_klv_packet(START_UTC_S + index / 30, 50 + index / 3000))
            klv_packet.stream, klv_packet.time_base = data, Fraction(1, 90_000)
            klv_packet.pts = klv_packet.dts = plain.streams.video[0].start_time + 3000 * index
            packet.stream = video
            out.mux([klv_packet, packet])

    headers = read_live_headers(start_http_server, tmp_path / "klv.ts")
    assert len(headers) > 6
    for header in headers:
        assert header.telemetry.latitude == pytest.approx(50 + header.time_s / 100, abs=1e-5)
        assert header.capture_time.ToMilliseconds() / 1000 - START_UTC_S == pytest.approx(
            header.time_s, abs=0.01
        )


def test_real_klv_stream_matches_the_telemetry_of_its_recording(start_http_server, data):
    path = data / "telemetry/klv/h264_klv.ts"
    recorded = [segment.header for segment in segment_source(path)[0] if segment.frames]
    live = read_live_headers(start_http_server, path)
    assert live[-1].telemetry.HasField("latitude")
    # The packets have no timestamps and arrive at once, so only the first keyframes show the same instant.
    assert live[0].telemetry.latitude == pytest.approx(recorded[0].telemetry.latitude, abs=1e-4)
