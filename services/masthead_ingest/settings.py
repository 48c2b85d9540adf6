"""Settings for reading and segmenting sources."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from masthead_shared.settings import Section

ColorMode = Literal["auto", "sdr", "hlg", "pq", "d-log"]


class IngestSettings(Section):
    keyframe_interval_s: float = Field(0.2, ge=0, le=2)
    """Interval between searched frames; 0 searches all. Raising it saves CPU and delays new detections."""
    full_luma_up_to_px: int = Field(1400, ge=0)
    """Frames between keyframes are halved if their long side is longer. Raising it tracks smaller
    targets, with four times the pixels to store."""
    fps: float | None = Field(None, ge=0.001, le=1000)
    """Frame rate of a source without timestamps, such as a directory. It overrides `seqinfo.ini`."""
    decoder_threads: int = Field(1, ge=1, le=16)
    """Threads that decode one video. More are faster where cores are idle, but corrupt video may then
    decode nondeterministically."""
    color_mode: ColorMode = "auto"
    """The transfer function of video. `auto` reads the stream's tags, and `color_md` in DJI's subtitles."""
    frozen_after_s: float = Field(1.5, ge=0, le=60)
    """Time for which a moving scene must stop changing to be a gap; three times this for a calm scene.
    0 analyzes frozen video. Raising it delays the report."""
    max_recovery_s: float = Field(12, gt=0, le=3600)
    """After lost or corrupt packets, analysis resumes this much later if no intra frame or intra refresh was
    signaled. Keep it above the encoder's intra interval."""
    max_frame_megapixels: float = Field(36, gt=0, le=80)
    """Larger frames of a video or directory are rejected. Raising it costs memory."""
    max_still_megapixels: float = Field(64, gt=0, le=80)
    """Larger images are rejected. Raising it costs memory."""
    max_detections_megabytes: float = Field(200, gt=0)
    """A larger file of supplied detections is rejected. Raising it costs memory."""
    find_telemetry: bool = True
    """Search for sidecar and embedded telemetry. Without any there are no coordinates."""
    pitch_deg: float | None = Field(None, ge=0, le=90)
    """The camera's pitch, which overrides the telemetry's: 0 at the horizon, 90 straight down."""
    lens_mm: float | None = Field(None, ge=5, le=5000)
    """The lens's 35 mm equivalent focal length before digital zoom, which overrides the telemetry's."""
    heading_source: Literal["auto", "gimbal", "aircraft"] = "auto"
    """The heading to trust where they differ. `auto` widens the radii, and also uses the image's motion."""
    telemetry_offset_s: float | None = Field(None, ge=-1e6, le=1e6)
    """A flight log's time at the video's first frame. Unset, it is found by GPS track, clock or duration."""
    takeoff_height_m: float | None = Field(None, ge=-500, le=5000)
    """Height of the take-off point above the water. Unset, it is 0 and the error radii are wider."""
    water_level_m: float | None = Field(None, ge=-500, le=6000)
    """Height of the water above sea level, for telemetry that has only an altitude. Unset, it is 0, and the
    error radii of a drone that reports over 150 m also cover a lake."""
    utc_offset_h: float | None = Field(None, ge=-12, le=14)
    """Hours by which the aircraft's clock is ahead of UTC. Unset, a local clock gives no capture time."""
    telemetry_max_gap_s: float = Field(3, gt=0, le=60)
    """Longest gap in the telemetry that is interpolated. Raising it assumes a straight path for longer."""
    max_telemetry_megabytes: float = Field(100, gt=0)
    """A larger telemetry file is rejected. Raising it costs memory and start-up time."""
    position_error_m: float = Field(1.5, ge=0, le=1000)
    """Standard deviation of the GPS position, east and north. Raising any error widens the radii."""
    height_error_m: float = Field(1.5, ge=0, le=1000)
    """Standard deviation of the height, with tide and waves."""
    heading_error_deg: float = Field(3, ge=0, le=20)
    """Standard deviation of the camera's heading."""
    tilt_error_deg: float = Field(1, ge=0, le=10)
    """Standard deviation of the camera's pitch and roll."""
    lens_error_share: float = Field(0.04, ge=0, le=0.5)
    """Standard deviation of the focal length, as a fraction of it."""
    timing_error_s: float = Field(0.1, ge=0, le=1)
    """Standard deviation of the telemetry's timing against the video. It applies while the camera moves."""
    max_download_megabytes: float = Field(20_000, gt=0)
    """A larger file at an HTTP URL is rejected. Raising it costs temporary disk space."""
    max_live_streams: int = Field(8, ge=1)
    """Live streams that one `masthead run` processes concurrently. Frames are shed when CPU runs short."""
    live_outage_after_s: float = Field(1, ge=0.2)
    """Time without a frame after which an outage is published. Raising it delays outage reports."""
    live_timeout_s: float = Field(4, ge=0.5)
    """Time without data after which ingest reconnects. Raising it suits slow links and delays recovery."""
    live_max_retry_s: float = Field(1, gt=0)
    """Maximum delay between connection attempts. Raising it reduces server load and delays recovery."""
    live_max_backlog_s: float = Field(2, gt=0)
    """How long packets wait for the decoder before they are shed. Raising it adds delay."""
    live_delay_s: float = Field(0, ge=0, le=30)
    """Latency from the camera to ingest. It is subtracted from capture times, to match pushed telemetry."""
    live_ca_file: Path | None = None
    """PEM CA certificates that verify `https`, `rtsps` and `rtmps` sources, in place of the system's."""


PAPER: dict[str, object] = {"keyframe_interval_s": 0, "full_luma_up_to_px": 100_000}
