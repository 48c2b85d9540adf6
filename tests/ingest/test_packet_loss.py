"""Frames that depend on lost data are gaps, and all other frames are exact."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from masthead_ingest.settings import IngestSettings
from masthead_ingest.sources.factory import iterate_frames, open_source
from masthead_ingest.video.decoder import Decoder
from masthead_ingest.video.file_demuxer import FileDemuxer
from masthead_ingest.video.nal_units import HeaderParser
from masthead_shared.v1.header_pb2 import GAP_CAUSE_DAMAGED
from tests.support.clips import (
    list_frames,
    list_gaps,
    remove_packets,
    render_frame,
    segment_source,
    write_video,
)

X265 = "log-level=none:pools=none:scenecut=0"
FIXED_GOP = {"sc_threshold": "0"}
ENCODERS = {
    "h264": {"codec_options": FIXED_GOP},
    "h264 baseline": {"codec_options": {"profile": "baseline", **FIXED_GOP}},
    "h264 open gop": {"codec_options": {"x264-params": "open-gop=1:cqm=jvt", **FIXED_GOP}},
    "h264 intra refresh": {"codec_options": {"intra-refresh": "1", "bf": "0", **FIXED_GOP}},
    "hevc": {"codec": "libx265", "codec_options": {"x265-params": X265}},
    "hevc intra refresh": {
        "codec": "libx265",
        "codec_options": {"x265-params": f"{X265}:intra-refresh=1:bframes=0"},
    },
}
TS_PACKET_BYTES = 188


def read_lumas(path: Path, **settings):
    return {
        round(frame.time_s * 30): frame.get_luma(1)
        for frame in iterate_frames(open_source(path, IngestSettings(**settings)))
    }


def assert_only_intact_frames_are_analyzed(damaged: Path, intact: Path, tolerance=0):
    expected, actual = read_lumas(intact), read_lumas(damaged)
    errors = {index: np.abs(luma.astype(int) - expected[index]).mean() for index, luma in actual.items()}
    assert [index for index, error in errors.items() if error > tolerance] == []
    assert {*range(10), *range(62, 75)} <= actual.keys()
    segments, _ = segment_source(damaged)
    gaps = list_gaps(segments)
    assert {gap.cause for gap in gaps} == {GAP_CAUSE_DAMAGED}
    missing_times_s = [index / 30 for index in expected.keys() - actual.keys()]
    # Up to four B-frames are presented before their loss is known, and resemble a variable frame rate.
    assert sum(not any(gap.start_s < time_s < gap.end_s for gap in gaps) for time_s in missing_times_s) <= 4
    assert not segments[-1].end.partial


def get_tolerance(encoder):
    """An intra refresh is not bit-exact, because the deblocking filter crosses its boundary."""
    return 1.5 if "refresh" in encoder else 0


@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize(("suffix", "removed"), [("ts", range(20, 24)), ("mp4", range(12, 17))])
def test_frames_after_removed_packets_are_a_gap_until_recovery(tmp_path, encoder, suffix, removed):
    suffix = "ts" if encoder == "hevc intra refresh" else suffix  # MP4 omits repeated parameter sets.
    intact = write_video(tmp_path / f"intact.{suffix}", 75, **ENCODERS[encoder])
    damaged = remove_packets(intact, tmp_path / f"damaged.{suffix}", removed)
    assert_only_intact_frames_are_analyzed(damaged, intact, get_tolerance(encoder))


@pytest.mark.parametrize("encoder", ENCODERS)
def test_frames_after_a_lost_transport_packet_are_a_gap_until_recovery(tmp_path, encoder):
    intact, damaged = write_video(tmp_path / "intact.ts", 75, **ENCODERS[encoder]), tmp_path / "damaged.ts"
    with av.open(intact) as container:
        offset = list(container.demux())[20].pos + TS_PACKET_BYTES
    content = intact.read_bytes()
    damaged.write_bytes(content[:offset] + content[offset + TS_PACKET_BYTES :])
    assert_only_intact_frames_are_analyzed(damaged, intact, get_tolerance(encoder))


@pytest.mark.parametrize("encoder", ["h264", "hevc"])
@pytest.mark.parametrize("packet_index", [15, 21])
def test_frames_after_a_partly_zeroed_slice_are_a_gap_until_recovery(tmp_path, encoder, packet_index):
    intact, damaged = write_video(tmp_path / "intact.mp4", 75, **ENCODERS[encoder]), tmp_path / "damaged.mp4"
    with av.open(intact) as container:
        packet = list(container.demux())[packet_index]
    content, offset = bytearray(intact.read_bytes()), packet.pos + packet.size // 2
    content[offset : offset + 16] = bytes(16)
    damaged.write_bytes(content)
    assert_only_intact_frames_are_analyzed(damaged, intact)


def test_second_loss_in_an_hevc_intra_refresh_is_a_gap(tmp_path):
    intact = write_video(tmp_path / "intact.ts", 105, **ENCODERS["hevc intra refresh"])
    indices = read_lumas(remove_packets(intact, tmp_path / "damaged.ts", [5, 50])).keys()
    assert list(indices) == [*range(5), *range(30, 50), *range(75, 105)]


def test_analysis_resumes_after_the_timeout_without_an_intra_frame(tmp_path):
    intact = write_video(tmp_path / "intact.ts", 60, codec_options={"g": "999", "bf": "0", **FIXED_GOP})
    indices = read_lumas(remove_packets(intact, tmp_path / "damaged.ts", [10]), max_recovery_s=1).keys()
    assert list(indices) == [*range(10), *range(41, 60)]


def test_loss_in_the_last_gop_is_a_gap_and_not_a_truncation(tmp_path):
    intact = write_video(tmp_path / "intact.mp4", 30, **ENCODERS["h264 baseline"])
    segments, _ = segment_source(remove_packets(intact, tmp_path / "damaged.mp4", [20]))
    assert len(list_frames(segments)) == 20
    assert list_gaps(segments)[-1].end_s == pytest.approx(29 / 30, abs=0.04)
    assert not segments[-1].end.partial


@pytest.mark.parametrize("encoder", ["h264", "hevc"])
@pytest.mark.parametrize("sizes", [(160, 320), (320, 160)])
def test_joined_transport_streams_of_different_sizes_are_complete(tmp_path, encoder, sizes):
    parts = [
        write_video(
            tmp_path / f"{width}.ts",
            [render_frame(index, width, width * 3 // 5) for index in range(10)],
            **ENCODERS[encoder],
        )
        for width in sizes
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    segments, _ = segment_source(tmp_path / "joined.ts")
    assert (len(list_frames(segments)), list_gaps(segments), segments[-1].end.partial) == (20, [], False)


def test_live_decoder_omits_frames_after_a_loss_until_the_intra_frame(tmp_path):
    path = write_video(tmp_path / "intact.ts", 45, **ENCODERS["h264 baseline"])
    decoder = Decoder(IngestSettings())
    with closing(FileDemuxer(path)) as demuxer:
        codec = replace(demuxer.codec, context=None)
        packets = [replace(packet, codec=codec) for packet in demuxer.read_packets()]
        outputs = [output for packet in packets[5:20] + packets[21:] for output in decoder.decode(packet)]
    indices = [output and round((output.packet.timestamp_s - demuxer.start_s) * 30) for output in outputs]
    assert indices == [*range(15, 20), *[None] * 9, *range(30, 45)]


@given(
    st.sampled_from(["h264", "hevc"]),
    st.binary(max_size=30),
    st.lists(st.tuples(st.sampled_from([0x41, 0x65, 0x06, 0x67]), st.binary(max_size=30))),
)
def test_header_parser_accepts_any_bytes(codec_name, extradata, units):
    parser = HeaderParser(codec_name, extradata)
    for unit_header, payload in units:
        parser.parse_packet(b"\0\0\1" + bytes([unit_header]) + payload)
