"""Small recordings in the formats that cameras write."""

from fractions import Fraction

import av
import cv2
import numpy as np

from masthead_ingest.segmenter import segment_recording
from masthead_ingest.settings import IngestSettings
from masthead_ingest.sources.factory import open_source
from masthead_shared.frames.store import MemoryFrameStore
from masthead_shared.v1.header_pb2 import Header

WATER, ORANGE = (30, 90, 120), (240, 110, 30)
_CODEC_DEFAULTS = {
    "libx264": {"crf": "14"},
    "libx265": {"crf": "14", "x265-params": "log-level=none:pools=none"},
}


def get_target_x(index):
    return 20 + index % 100


def render_frame(index, width=160, height=96):
    """An orange square that crosses rippled water, above the center."""
    ripples = np.random.default_rng(index).normal(0, 5, (24, 40, 1)).repeat(4, axis=0).repeat(4, axis=1)
    rgb = (WATER + ripples).astype(np.uint8)
    rgb[20:32, get_target_x(index) : get_target_x(index) + 12] = ORANGE
    return cv2.resize(rgb, (width, height))


def write_video(
    path,
    frames=60,
    *,
    codec="libx264",
    pixel_format="yuv420p",
    fps=30,
    timestamps_ms=None,
    container_format=None,
    container_options=None,
    codec_options=None,
    rotation=0,
    comment=None,
    audio_s=0,
):
    images = [render_frame(index) for index in range(frames)] if isinstance(frames, int) else frames
    options = {"g": "15", **_CODEC_DEFAULTS.get(codec, {}), **(codec_options or {})}
    with av.open(f"file:{path}", "w", container_format, container_options=container_options or {}) as file:
        if comment:
            file.metadata["comment"] = comment
        video = file.add_stream(codec, fps, options)
        video.cctx.height, video.cctx.width = images[0].shape[:2]
        video.cctx.pix_fmt, video.cctx.thread_count = pixel_format, 1
        if not codec.startswith("libx26"):
            video.cctx.bit_rate = 2_000_000
        if rotation:
            video.set_display_rotation(rotation)
        if timestamps_ms:
            video.cctx.time_base = Fraction(1, 1000)
        audio = file.add_stream("aac", 8000, layout="mono") if audio_s else None
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(image, "rgb24" if image.ndim == 3 else "gray16le")
            full_range = pixel_format.startswith(("yuvj", "gray"))
            frame = frame.reformat(format=pixel_format, dst_color_range="JPEG" if full_range else None)
            frame.pts = timestamps_ms[index] if timestamps_ms else index
            file.mux(video.encode(frame))
        file.mux(video.encode())
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * audio_s), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            file.mux([*audio.encode(silence), *audio.encode()])
    return path


def write_frames(directory, names, **size):
    directory.mkdir(parents=True, exist_ok=True)
    for index, name in enumerate(names):
        image = cv2.imencode(".png", render_frame(index, **size)[..., ::-1])[1]
        (directory / name).write_bytes(image.tobytes())
    return directory


def truncate_file(path, fraction):
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * fraction)])
    return path


def corrupt_file(path, start, stop):
    """Overwrite the file with random bytes between the fractions `start` and `stop` of its length."""
    content = bytearray(path.read_bytes())
    first, last = int(len(content) * start), int(len(content) * stop)
    content[first:last] = np.random.default_rng(0).bytes(last - first)
    path.write_bytes(content)
    return path


def remove_packets(source, path, indices):
    """Remux `source` without the packets at `indices`, so that the container shows no sign of the loss."""
    with av.open(source) as original, av.open(path, "w") as copy:
        stream = copy.add_stream_from_template(original.streams.video[0])
        for index, packet in enumerate(original.demux(video=0)):
            if packet.size and index not in indices:
                packet.stream = stream
                copy.mux(packet)
    return path


def segment_source(path, *, detections=None, resume=None, epoch=0, **settings):
    """Return a source's segments, and the store that holds their pixels."""
    store, settings = MemoryFrameStore(), IngestSettings(**settings)
    template = Header(stream="clip", run_id="run", epoch=epoch)
    source = open_source(path, settings)
    return list(
        segment_recording(source, template, store, settings, detections=detections, resume=resume)
    ), store


def list_frames(segments):
    return [frame for segment in segments for frame in segment.frames]


def list_gaps(segments):
    return [segment.gap for segment in segments if segment.HasField("gap")]
