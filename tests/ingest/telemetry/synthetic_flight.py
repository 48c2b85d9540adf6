"""A seeded straight flight over textured water, with the sensor errors that the settings assume."""

import cmath
import math
from functools import cache

import cv2
import numpy as np

from masthead_ingest.frame import SourceInfo
from masthead_ingest.settings import IngestSettings
from masthead_ingest.telemetry.attach import attach_telemetry
from masthead_shared.geolocation import earth
from masthead_shared.geolocation.camera import Camera, compute_camera_axes
from masthead_shared.geolocation.locate import locate_boxes
from masthead_shared.v1.geometry_pb2 import Box
from masthead_shared.v1.header_pb2 import Header

WIDTH, HEIGHT, FPS, DURATION_S = 320, 180, 5, 6
ORIGIN = 54.3, 7.2
TEXTURE_M_PER_PX = 0.2


@cache
def create_texture():
    noise = np.random.default_rng(0).normal(size=(2048, 2048)).astype(np.float32)
    texture = sum(sigma * cv2.GaussianBlur(noise, (0, 0), sigma) for sigma in (1.5, 4, 10))
    return (128 + 30 * texture / texture.std()).clip(0, 255).astype(np.uint8)


class RenderedFrame:
    def __init__(self, flight, index):
        self._flight, self.index, self.time_s = flight, index, index / FPS

    def get_luma(self, reduction):
        return self._flight.render_frame(self.time_s)


class SyntheticFlight:
    """Attributes that start with `measured_` include the sensors' errors."""

    def __init__(self, seed, *, has_video=False, has_sensor_errors=True, **overrides):
        self.rng = rng = np.random.default_rng(seed)
        self.has_video = has_video
        self.height_m, self.heading_deg = rng.uniform(30, 100), rng.uniform(0, 360)
        self.pitch_deg, self.focal_length_mm = rng.choice([90, 90, 60, 45]), 24
        self.velocity_m_s = cmath.rect(rng.uniform(4, 10), rng.uniform(0, math.tau))
        self.surface_velocity_m_s = complex(*rng.normal(0, 0.8, 2))
        self.turn_deg_s = 0
        vars(self).update(overrides)
        noise = rng.normal(size=7) * has_sensor_errors
        self.gps_error_m = 1.5 * complex(*noise[:2])
        self.measured_height_m = self.height_m + 1.5 * noise[2]
        self.measured_heading_deg = (self.heading_deg + 3 * noise[3]) % 360
        self.measured_pitch_deg = self.pitch_deg
        self._pitch_error_deg, self._roll_error_deg = noise[4:6]
        self._lens_factor = 1 + 0.04 * noise[6]

    def create_camera(self, time_s):
        heading_deg = self.heading_deg + self.turn_deg_s * time_s
        axes = compute_camera_axes(heading_deg, self.pitch_deg + self._pitch_error_deg, 0)
        forward = [math.sin(math.radians(heading_deg)), math.cos(math.radians(heading_deg)), 0]
        axes = axes @ cv2.Rodrigues(np.multiply(forward, math.radians(self._roll_error_deg)))[0]
        focal_px = WIDTH * self.focal_length_mm / 35 * self._lens_factor
        return Camera(complex(WIDTH, HEIGHT), focal_px, self.height_m, axes)

    def list_fixes(self, start_s=0, end_s=DURATION_S, interval_s=0.5):
        """Return the time, latitude and longitude of each GPS fix."""
        times_s = np.arange(start_s, end_s + interval_s / 2, interval_s)
        coordinates = earth.apply_offsets(*ORIGIN, self.velocity_m_s * times_s + self.gps_error_m)
        return np.transpose([times_s, *coordinates]).tolist()

    def render_frame(self, time_s):
        camera = self.create_camera(time_s)
        corners_m = camera.project_to_water(camera.corners)
        corners = (corners_m + (self.velocity_m_s - self.surface_velocity_m_s) * time_s) / TEXTURE_M_PER_PX
        source, target = (np.float32([each.real, each.imag]).T.copy() for each in (camera.corners, corners))
        homography = cv2.getPerspectiveTransform(source, target)
        flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
        return cv2.warpPerspective(
            create_texture(), homography, (WIDTH, HEIGHT), flags=flags, borderMode=cv2.BORDER_WRAP
        )

    def read_frames(self, skip_before_s=0):
        yield from (RenderedFrame(self, index) for index in range(self.has_video * (DURATION_S * FPS + 1)))

    def open_source(self, telemetry_path, **settings):
        """Return the SourceInfo of a video that has `telemetry_path` as a sidecar."""
        info = SourceInfo("flight", WIDTH, HEIGHT, FPS, DURATION_S * FPS + 1)
        settings = IngestSettings(**{"takeoff_height_m": 0} | settings)
        return attach_telemetry(info, telemetry_path.with_suffix(".mp4"), list, self.read_frames, settings)

    def locate_targets(self, header, count):
        """Return each random target's error and error radius. Both are NaN if it has no position."""
        camera = self.create_camera(header.time_s)
        pixels = self.rng.uniform(0, WIDTH, count) + 1j * self.rng.uniform(0, HEIGHT, count)
        targets_m = camera.project_to_water(pixels) + self.velocity_m_s * header.time_s
        sizes_px = np.maximum(1 / camera.compute_m_per_px(pixels), 1)
        boxes = [
            Box(x=pixel.real - size / 2, y=pixel.imag - size / 2, width=size, height=size)
            for pixel, size in zip(pixels, sizes_px, strict=True)
        ]
        return [
            (
                abs(earth.compute_offsets(*ORIGIN, each.latitude, each.longitude)[0] - target_m),
                each.error_radius_m,
            )
            if each
            else (math.nan, math.nan)
            for each, target_m in zip(locate_boxes(header, boxes, [True] * count), targets_m, strict=True)
        ]


def stamp_header(info, time_s):
    header = Header(time_s=time_s, width=info.width, height=info.height)
    info.telemetry.stamp_header(header)
    return header


def write_csv(directory, flight, **columns):
    """Write the flight's telemetry. `columns` replace its values, and None leaves a column empty."""
    values = {
        "above_takeoff_m": flight.measured_height_m,
        "heading_deg": flight.measured_heading_deg,
        "pitch_deg": flight.measured_pitch_deg,
        "focal_length_mm": flight.focal_length_mm,
    } | columns
    rows = [["time_s", "latitude", "longitude", *values]]
    rows += [[*fix, *values.values()] for fix in flight.list_fixes()]
    path = directory / "flight.csv"
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return path
