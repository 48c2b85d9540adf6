from threading import Event

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from masthead_ingest.frame import SourceInfo
from masthead_ingest.segmenter import ResumePoint, Segmenter, create_run_header, segment_recording
from masthead_ingest.settings import PAPER, IngestSettings
from masthead_ingest.sources.detections import SuppliedDetections
from masthead_ingest.sources.directory import RgbFrame
from masthead_ingest.sources.factory import open_source
from masthead_ingest.video import frame_reader
from masthead_shared.frames.store import MemoryFrameStore
from masthead_shared.v1.header_pb2 import End, Gap
from tests.support.clips import (
    corrupt_file,
    list_frames,
    render_frame,
    segment_source,
    write_frames,
    write_video,
)


def get_resume_point(segment):
    header = segment.header
    if not segment.frames:
        return ResumePoint(header.sequence + 1)
    return ResumePoint(header.sequence + 1, segment.frames[-1].index + 1, header.time_s)


def count_frames(segments):
    return [len(segment.frames) for segment in segments]


@pytest.mark.parametrize(
    ("fps", "expected"),
    [
        (30, [1, 6, 6, 1, 0]),
        (25, [1, 5, 5, 3, 0]),
        (60, [1, 12, 1, 0]),
        (5, [1] * 14 + [0]),
        (2, [1] * 14 + [0]),
    ],
)
def test_segments_last_a_fifth_of_a_second(tmp_path, fps, expected):
    assert count_frames(segment_source(write_video(tmp_path / "clip.mkv", 14, fps=fps))[0]) == expected


def test_paper_profile_searches_every_frame(tmp_path):
    assert count_frames(segment_source(write_video(tmp_path / "clip.mp4", 4), **PAPER)[0]) == [1, 1, 1, 1, 0]


def test_supplied_detections_reach_their_own_frames(tmp_path):
    detections = SuppliedDetections(np.array([[2, 5, 6, 7, 8, 0.5], [0, 1, 2, 3, 4, 1]]))
    *segments, _ = segment_source(write_video(tmp_path / "clip.mp4", 4), detections=detections)[0]
    assert [[detection.box.x for detection in segment.detections] for segment in segments] == [
        [1],
        [],
        [5],
        [],
    ]
    assert all(segment.detections_supplied for segment in segments)


@pytest.mark.parametrize(("limit_px", "reduction"), [(160, 1), (159, 2)])
def test_only_keyframes_are_stored_in_full(tmp_path, limit_px, reduction):
    segments, store = segment_source(write_video(tmp_path / "clip.mp4", 7), full_luma_up_to_px=limit_px)
    *intermediate, keyframe = store.get([frame.key for frame in segments[1].frames])
    assert segments[1].luma_reduction == reduction
    assert {(buffer.has_color, buffer.width) for buffer in intermediate} == {(False, 160 // reduction)}
    assert (keyframe.has_color, keyframe.width, keyframe.height) == (True, 160, 96)


@given(st.lists(st.none() | st.floats(0.001, 1), max_size=80))
def test_every_frame_is_in_one_segment_that_ends_in_a_keyframe(steps_s):
    store = MemoryFrameStore()
    segmenter = Segmenter(
        SourceInfo("clip", 160, 96, 30, None), create_run_header("clip"), store, IngestSettings()
    )
    times_s = np.cumsum([step_s or 0 for step_s in steps_s])
    items = [
        RgbFrame(i, times_s[i], render_frame(i)) if step_s else Gap() for i, step_s in enumerate(steps_s)
    ]
    segments = [segment for item in [*items, End()] for segment in segmenter.add_item(item)]

    assert [frame.index for frame in list_frames(segments)] == [
        i for i, step_s in enumerate(steps_s) if step_s
    ]
    assert [segment.header.sequence for segment in segments] == list(range(len(segments)))
    assert segments[-1].HasField("end")
    since_gap = []
    for segment in segments:
        if not segment.frames:
            since_gap = []
            continue
        color_flags = [buffer.has_color for buffer in store.get([frame.key for frame in segment.frames])]
        assert color_flags == [False] * (len(color_flags) - 1) + [True]
        assert segment.header.time_s == segment.frames[-1].time_s
        assert list(segment.earlier) == since_gap[-5:]
        since_gap += segment.frames


RECORDINGS = {
    "mp4": lambda directory: write_video(directory / "clip.mp4", 120),
    "open gop": lambda directory: write_video(directory / "clip.ts", 120, codec="libx265"),
    "avi": lambda directory: write_video(directory / "clip.avi", 120),
    "damaged": lambda directory: corrupt_file(write_video(directory / "clip.mp4", 150), 0.1, 0.2),
    "directory": lambda directory: write_frames(directory, [f"{index}.png" for index in range(24)]),
}


@pytest.mark.parametrize("kind", RECORDINGS)
def test_resumed_run_yields_the_same_segments_and_pixels(tmp_path, kind):
    path = RECORDINGS[kind](tmp_path)
    expected, expected_store = segment_source(path, epoch=1)
    for sent_count, segment in enumerate(expected, start=1):
        remaining, store = segment_source(path, epoch=1, resume=get_resume_point(segment))
        assert remaining == expected[sent_count:]
        keys = sorted({frame.key for later in remaining for frame in [*later.earlier, *later.frames]})
        assert len(store) == len(keys)
        for resumed, original in zip(store.get(keys), expected_store.get(keys), strict=True):
            assert np.array_equal(resumed.planes, original.planes)


def test_resuming_late_does_not_decode_the_start(tmp_path, monkeypatch):
    path = write_video(tmp_path / "clip.mp4", 300)
    resume = get_resume_point(segment_source(path)[0][-4])
    decoded, original = [], frame_reader.DecodedFrame
    monkeypatch.setattr(
        frame_reader, "DecodedFrame", lambda *fields: decoded.append(fields[0]) or original(*fields)
    )
    segment_source(path, resume=resume)
    assert min(decoded) > 150


def test_stopping_keeps_the_frames_read_and_ends_as_partial(tmp_path):
    stop, settings = Event(), IngestSettings()
    source = open_source(write_video(tmp_path / "clip.mp4"), settings)
    segments = segment_recording(source, create_run_header("clip"), MemoryFrameStore(), settings, stop=stop)
    received = [next(segments), next(segments)]
    stop.set()
    received += segments
    assert count_frames(received) == [1, 6, 0]
    assert received[-1].end.partial
