"""Load shedding of replayed recordings, on a simulated clock."""

from itertools import pairwise
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from masthead_ingest import load_shedding
from masthead_ingest import segmenter as segmenter_module
from masthead_ingest.cluster.retained_frames import drop_missing_earlier_frames
from masthead_ingest.load_shedding import FrameDemand, PacketDropper
from masthead_ingest.segmenter import create_run_header, segment_real_time_source
from masthead_ingest.settings import IngestSettings
from masthead_ingest.sources import replay as replay_module
from masthead_ingest.sources.factory import iterate_frames, open_source
from masthead_ingest.sources.live import ResumeState
from masthead_ingest.video.decoder import Decoder
from masthead_shared import pacing
from masthead_shared.frames.store import MemoryFrameStore
from masthead_shared.settings import PlayerSettings
from masthead_shared.v1.header_pb2 import GAP_CAUSE_OUTAGE
from masthead_shared.v1.segment_pb2 import FrameRef, Segment
from tests.support.clips import corrupt_file, render_frame, write_frames, write_video

CODEC_OPTIONS = {
    "a.mp4": {"g": "60", "bf": "0", "sc_threshold": "0"},
    "b-frames.mkv": {"g": "60", "x264-params": "bframes=3:b-adapt=0:scenecut=0"},
    "open.ts": {"g": "30", "x264-params": "bframes=3:b-adapt=0:scenecut=0:open-gop=1"},
}


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    directory = tmp_path_factory.mktemp("clips")
    return {
        name: write_video(directory / name, 120, codec_options=codec_options)
        for name, codec_options in CODEC_OPTIONS.items()
    }


@pytest.fixture
def replay(monkeypatch):
    """Replays a recording into one queue, in which `get_cost_s` gives each segment's service time."""
    clock = SimpleNamespace(now_s=1000.0)
    clock.time = clock.monotonic = lambda: clock.now_s
    for module in replay_module, segmenter_module, pacing:
        monkeypatch.setattr(module, "time", clock)

    monkeypatch.setattr(load_shedding, "random", Random(0))

    def sleep(duration_s):
        clock.now_s += max(duration_s, 1e-9)

    def run_replay(path, loop_s, get_cost_s=lambda segment: 0, resume_state=None):
        settings, store, done_s = IngestSettings(fps=30), MemoryFrameStore(), []
        source = replay_module.ReplaySource(open_source(path, settings), loop_s, resume_state, sleep)
        sent = []
        for segment in segment_real_time_source(
            source,
            create_run_header("north"),
            store,
            settings,
            PlayerSettings(),
            is_stopped=lambda: False,
            get_published_count=lambda: sum(finished_s <= clock.now_s for finished_s in done_s),
        ):
            done_s.append(max([clock.now_s, *done_s[-1:]]) + get_cost_s(segment))
            sent.append(segment)
        latencies_s = [
            end - source.start_utc_s - segment.header.time_s
            for segment, end in zip(sent, done_s, strict=True)
        ]
        return sent, latencies_s, store

    run_replay.sleep = sleep
    return run_replay


def list_keyframe_times_s(segments):
    return [segment.header.time_s for segment in segments if segment.frames]


def assert_each_frame_is_sent_or_counted(segments, frame_count, next_index=0):
    assert [segment.header.sequence for segment in segments] == list(range(len(segments)))
    for segment in segments:
        next_index += segment.gap.frames
        assert [frame.index for frame in segment.frames] == list(
            range(next_index, next_index + len(segment.frames))
        )
        next_index += len(segment.frames)
    assert next_index == frame_count


def test_loop_keeps_indices_increasing_and_sheds_nothing_without_overload(replay, clips):
    segments, latencies_s, _ = replay(clips["a.mp4"], 10, lambda segment: 0.15)
    assert_each_frame_is_sent_or_counted(segments, 300)
    assert not any(segment.HasField("gap") for segment in segments)
    assert max(latencies_s) < 0.35
    assert segments[-1].HasField("end")
    assert not segments[-1].end.partial


@pytest.mark.parametrize("cost_s", [0, 0.6])
def test_file_with_a_corrupt_end_loops_for_the_whole_duration_at_any_load(replay, tmp_path, cost_s):
    path = write_video(tmp_path / "clip.mp4", 60, container_options={"movflags": "faststart"})
    segments, _, _ = replay(corrupt_file(path, 0.9, 1), 10, lambda segment: cost_s * bool(segment.frames))
    assert list_keyframe_times_s(segments)[-1] > 8
    assert not segments[-1].end.partial


def test_frozen_video_is_a_gap_while_frames_are_shed(replay, tmp_path):
    path = write_video(tmp_path / "clip.mp4", [render_frame(min(index, 150)) for index in range(360)])
    segments, _, _ = replay(path, 0, lambda segment: 0.6 * bool(segment.frames))
    assert_each_frame_is_sent_or_counted(segments, 360)
    assert list_keyframe_times_s(segments)[-1] < 8
    assert segments[-2].gap.detail == "the video is frozen"


def test_intermediate_frames_are_shed_first(replay, clips):
    segments, latencies_s, _ = replay(clips["a.mp4"], 40, lambda segment: 0.08 + 0.03 * len(segment.frames))
    assert_each_frame_is_sent_or_counted(segments, 1200)
    assert sum(segment.gap.frames for segment in segments) > 200
    assert len(list_keyframe_times_s(segments)) > 0.9 * 200
    assert max(latencies_s) < 1.3


@pytest.mark.parametrize("name", CODEC_OPTIONS)
def test_heavy_overload_keeps_one_intact_keyframe_per_second_and_skips_decoding(
    replay, clips, name, monkeypatch
):
    originals = [
        frame.to_buffer().planes for frame in iterate_frames(open_source(clips[name], IngestSettings()))
    ]
    decode, decoded = Decoder._run_codec, []
    monkeypatch.setattr(Decoder, "_run_codec", lambda *packet: decoded.append(1) or decode(*packet))
    segments, latencies_s, store = replay(clips[name], 60, lambda segment: 0.6 * bool(segment.frames))

    assert_each_frame_is_sent_or_counted(segments, 1800)
    assert max(later - earlier for earlier, later in pairwise(list_keyframe_times_s(segments))) < 1.01
    assert max(latencies_s) < 5
    assert max(latencies_s[-40:]) < 2.5
    assert len(decoded) < 0.75 * 1800
    for segment in filter(lambda segment: segment.frames, segments):
        keyframe = segment.frames[-1]
        assert np.array_equal(store.get([keyframe.key])[0].planes, originals[keyframe.index % 120])


def test_shedding_stops_after_the_overload_ends(replay, clips):
    segments, _, _ = replay(clips["a.mp4"], 30, lambda segment: 0.8 if segment.header.time_s < 10 else 0.01)
    assert any(segment.gap.frames > 20 for segment in segments)
    assert not any(segment.gap.frames for segment in segments if segment.header.time_s > 24)


def test_delay_is_bounded_when_one_keyframe_per_second_exceeds_capacity(replay, clips):
    segments, latencies_s, _ = replay(clips["a.mp4"], 120, lambda segment: 2 * bool(segment.frames))
    assert_each_frame_is_sent_or_counted(segments, 3600)
    assert max(latencies_s[-30:]) < 15
    assert len(list_keyframe_times_s(segments)) > 55
    assert max(later - earlier for earlier, later in pairwise(list_keyframe_times_s(segments)[-20:])) < 6


def test_overloaded_decoder_decodes_only_intra_frames(replay, clips, monkeypatch):
    decode = Decoder._run_codec
    monkeypatch.setattr(Decoder, "_run_codec", lambda *packet: replay.sleep(0.1) or decode(*packet))
    segments, latencies_s, _ = replay(clips["a.mp4"], 60)
    assert_each_frame_is_sent_or_counted(segments, 1800)
    assert len([time_s for time_s in list_keyframe_times_s(segments) if time_s > 20]) >= 19
    assert np.median(latencies_s[-20:]) < 1.5
    assert max(latencies_s) < 5


@pytest.mark.parametrize("kind", ["video", "directory"])
def test_the_time_before_a_takeover_is_one_outage(replay, clips, kind, tmp_path):
    names = [f"{index:03}.png" for index in range(120)]
    path = clips["b-frames.mkv"] if kind == "video" else write_frames(tmp_path, names)
    state = ResumeState(1000 - 3601.5, time_s=2, next_frame_index=61, width=160, height=96, frame_rate=30)
    segments, latencies_s, _ = replay(path, 3604, resume_state=state)
    assert (segments[0].gap.cause, segments[0].gap.start_s) == (GAP_CAUSE_OUTAGE, 2)
    assert segments[0].gap.end_s == pytest.approx(3601.5, abs=0.1)
    assert_each_frame_is_sent_or_counted(segments, 3604 * 30, next_index=61)
    assert max(latencies_s[1:]) < 0.1


@given(st.lists(st.tuples(st.booleans(), st.sampled_from([0, 0.2, 1])), max_size=200))
def test_packet_is_decoded_only_after_all_packets_since_the_intra_frame(packets):
    demand = FrameDemand()
    dropper, decoded, dropped = PacketDropper(demand), [], []
    for index, (is_intra_frame, interval_s) in enumerate(packets):
        superseded, due = dropper.add_packet(index, index / 10, is_intra_frame=is_intra_frame)
        dropped += superseded
        decoded += due
        if due:
            demand.stale_until_s, demand.from_s = index / 10, index / 10 + interval_s
    assert len(decoded) + len(dropped) + len(dropper.pop_deferred()) == len(packets)
    assert all(later == earlier + 1 or packets[later][0] for earlier, later in pairwise(decoded))
    assert all(later - earlier <= 11 for earlier, later in pairwise(decoded))


@pytest.mark.parametrize("spacing", [1, 15, 30])
def test_frequent_intra_frames_keep_one_frame_per_second_under_decoder_overload(spacing):
    demand = FrameDemand()
    dropper, decoded_times_s = PacketDropper(demand), []
    for index in range(300):
        if dropper.add_packet(index, index / 30, is_intra_frame=index % spacing == 0)[1]:
            decoded_times_s.append(index / 30)
            demand.stale_until_s, demand.from_s = index / 30, index / 30 + 2.1
    assert max(later - earlier for earlier, later in pairwise(decoded_times_s)) <= 1.01


def test_earlier_frames_stay_contiguous_after_eviction():
    segment = Segment(earlier=[FrameRef(key=key) for key in "abcde"])
    drop_missing_earlier_frames(segment, {"a", "d", "e"})
    assert [frame.key for frame in segment.earlier] == ["d", "e"]
