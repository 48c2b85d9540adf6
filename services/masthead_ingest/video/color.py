"""Converts a video's matrix, transfer function and primaries to those of a FrameBuffer."""

from collections.abc import Callable
from functools import cache
from typing import Protocol

import av
import cv2
import numpy as np

from masthead_ingest.settings import ColorMode
from masthead_shared.arrays import Array, Floats, Pixels
from masthead_shared.frames.buffer import FrameBuffer, downsample_image

# Keys are the code points of ITU-T H.273, which FFmpeg uses.
_BT601_WEIGHTS = 0.299, 0.114
_LUMA_WEIGHTS = {1: (0.2126, 0.0722), 9: (0.2627, 0.0593), 10: (0.2627, 0.0593)}
"""Of red and blue, by matrix. Any other matrix, or none, is read as BT.601."""
_TAGGED_MODES: dict[int, ColorMode] = {16: "pq", 18: "hlg"}
_BT2020_PRIMARIES = 9

_BT2020_TO_BT709 = [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
"""ITU-R BT.2407."""
_D_GAMUT_TO_BT709 = [[1.6746, -0.5797, -0.0949], [-0.0981, 1.3340, -0.2359], [-0.0410, -0.2430, 1.2840]]
"""DJI's white paper on D-Log and D-Gamut, 2017."""
_KNEE, _MAX_LINEAR = 0.75, 4.0
"""Light above the knee is compressed, so that foam and glint keep some detail. Diffuse white is 1."""
_UINT16_MAX = 65535


class ColorConverter(Protocol):
    bit_depth: int
    """Of the limited-range planes that it takes."""

    def convert_luma(self, luma: Array, u: Array, v: Array) -> Pixels:
        """Convert an intermediate frame's luma, which may have any size."""

    def write_buffer(self, luma: Array, u: Array, v: Array, buffer: FrameBuffer) -> None:
        """Convert a keyframe directly into `buffer`, because page faults dominate with temporary planes."""


def get_color_converter(frame: av.VideoFrame, mode: ColorMode) -> ColorConverter | None:
    """Return None if the frame needs no conversion."""
    if mode == "auto":
        mode = _TAGGED_MODES.get(frame.color_trc, "sdr")
    is_yuv = not (frame.format.is_rgb or frame.format.name.startswith("gray"))
    weights = _LUMA_WEIGHTS.get(frame.colorspace, _BT601_WEIGHTS) if is_yuv else _BT601_WEIGHTS
    return _create_converter(weights, mode, frame.color_primaries == _BT2020_PRIMARIES)


@cache
def _create_converter(
    weights: tuple[float, float], mode: ColorMode, is_bt2020: bool
) -> ColorConverter | None:
    if mode == "sdr" and not is_bt2020:
        return None if weights == _BT601_WEIGHTS else _MatrixConverter(weights)
    gamut = _D_GAMUT_TO_BT709 if mode == "d-log" else _BT2020_TO_BT709 if is_bt2020 else np.eye(3)
    return _ToneMapper(weights, _DECODERS[mode], np.array(gamut), has_highlights=mode != "sdr")


class _MatrixConverter:
    """Both matrices map gray to gray, so luma only gains an offset that is linear in chroma."""

    bit_depth = 8

    def __init__(self, weights: tuple[float, float]) -> None:
        matrix = _compute_rgb_to_yuv(_BT601_WEIGHTS) @ np.linalg.inv(_compute_rgb_to_yuv(weights))
        self._rows: list[list[float]] = matrix[:3, 1:3].tolist()

    def convert_luma(self, luma: Array, u: Array, v: Array) -> Pixels:
        return _add_offset(luma, self._mix_chroma(0, u, v))

    def write_buffer(self, luma: Array, u: Array, v: Array, buffer: FrameBuffer) -> None:
        _add_offset(luma, self._mix_chroma(0, u, v, buffer.chroma[0]), buffer.luma)
        for row, target in enumerate(buffer.chroma, start=1):
            self._mix_chroma(row, u, v, target)

    def _mix_chroma(self, row: int, u: Array, v: Array, target: Pixels | None = None) -> Pixels:
        u_weight, v_weight = self._rows[row]
        return cv2.addWeighted(u, u_weight, v, v_weight, 128 * (1 - u_weight - v_weight), dst=target)


class _ToneMapper:
    """Converts exactly at the chroma's resolution. Luma adds its detail through the curve for gray."""

    bit_depth = 10

    def __init__(
        self,
        weights: tuple[float, float],
        decode: Callable[[Floats], Floats],
        gamut: Floats,
        *,
        has_highlights: bool,
    ) -> None:
        levels = np.linspace(0, 1, _UINT16_MAX + 1)
        to_rgb = np.linalg.inv(_compute_rgb_to_yuv(weights)) @ np.diag([0.25, 0.25, 0.25, 1])
        self._to_rgb, self._gamut = to_rgb[:3] * _UINT16_MAX, gamut
        self._to_yuv = _compute_rgb_to_yuv(_BT601_WEIGHTS)[:3] * [1 / 255, 1 / 255, 1 / 255, 1]
        linear = np.clip(decode(levels) / _MAX_LINEAR, 0, 1)
        self._linear_table = np.rint(_UINT16_MAX * linear).astype(np.uint16)
        self._display_table = _to_uint8(255 * _encode(_MAX_LINEAR * levels, has_highlights))
        gray = decode(np.clip((_UINT16_MAX * levels - 64) / 876, 0, 1))
        self._gray_table = _to_uint8(16 + 219 * _encode(gray, has_highlights))

    def convert_luma(self, luma: Array, u: Array, v: Array) -> Pixels:
        offset, _, _ = self._convert_coarse(luma, downsample_image(u, 2), downsample_image(v, 2))
        return _add_offset(cv2.LUT(luma, self._gray_table), offset)

    def write_buffer(self, luma: Array, u: Array, v: Array, buffer: FrameBuffer) -> None:
        offset, buffer.chroma[0], buffer.chroma[1] = self._convert_coarse(luma, u, v)
        _add_offset(cv2.LUT(luma, self._gray_table), offset, buffer.luma)

    def _convert_coarse(self, luma: Array, u: Array, v: Array) -> tuple[Pixels, Pixels, Pixels]:
        """Return the luma offset, U and V, at the size of `u`."""
        coarse_luma = cv2.resize(luma, u.shape[::-1], interpolation=cv2.INTER_AREA)
        signal = cv2.transform(cv2.merge([coarse_luma, u, v]), self._to_rgb)
        linear = cv2.transform(cv2.LUT(signal, self._linear_table), self._gamut)
        exact_luma, new_u, new_v = cv2.split(
            cv2.transform(cv2.LUT(linear, self._display_table), self._to_yuv)
        )
        offset = cv2.addWeighted(exact_luma, 1, cv2.LUT(coarse_luma, self._gray_table), -1, 128)
        return offset, new_u, new_v


def _add_offset(luma: Pixels, offset: Pixels, target: Pixels | None = None) -> Pixels:
    """`offset` is centered on 128, is resized to `luma`, and may be overwritten."""
    if luma.shape != (2 * offset.shape[0], 2 * offset.shape[1]):
        if offset.shape != luma.shape:
            offset = cv2.resize(offset, luma.shape[::-1])
        return cv2.addWeighted(luma, 1, offset, 1, -128, dst=offset if target is None else target)
    # Duplicating the samples in place is several times faster than cv2.resize.
    result = np.empty(luma.shape, np.uint8) if target is None else target
    cv2.merge([offset, offset], result[::2].reshape(*offset.shape, 2))
    for parity in 1, 0:
        cv2.addWeighted(luma[parity::2], 1, result[::2], 1, -128, dst=result[parity::2])
    return result


def _compute_rgb_to_yuv(weights: tuple[float, float]) -> Floats:
    """Return the homogeneous matrix from RGB in [0, 1] to 8-bit limited-range YUV."""
    red, blue = weights
    luma, identity, matrix = np.array([red, 1 - red - blue, blue]), np.eye(3), np.eye(4)
    matrix[:3, :3] = (
        219 * luma,
        112 * (identity[2] - luma) / (1 - blue),
        112 * (identity[0] - luma) / (1 - red),
    )
    matrix[:3, 3] = 16, 128, 128
    return matrix


def _to_uint8(values: Floats) -> Pixels:
    return np.rint(values).astype(np.uint8)


def _encode(linear: Floats, has_highlights: bool) -> Floats:
    """Apply the sRGB curve, as in the photos on which the models are trained."""
    if has_highlights:
        compressed = _KNEE + (1 - _KNEE) * np.tanh((linear - _KNEE) / (1 - _KNEE))
        linear = np.where(linear > _KNEE, compressed, linear)
    linear = np.clip(linear, 0, 1)
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def _decode_sdr(signal: Floats) -> Floats:
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _decode_hlg(signal: Floats) -> Floats:
    """ITU-R BT.2100, with diffuse white at a signal of 75% (BT.2408)."""
    highlights = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    scene_light: Floats = np.where(signal <= 0.5, signal**2 / 3, highlights)
    return scene_light / 0.26496256


def _decode_pq(signal: Floats) -> Floats:
    """ITU-R BT.2100, with diffuse white at 203 cd/m² (BT.2408)."""
    power = signal ** (32 / 2523)
    ratio = np.maximum(power - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * power)
    linear: Floats = ratio ** (16384 / 2610) * 10_000 / 203
    return linear


def _decode_d_log(signal: Floats) -> Floats:
    """DJI's white paper on D-Log and D-Gamut, 2017."""
    highlights = (10 ** (3.89616 * signal - 2.27752) - 0.0108) / 0.9892
    return np.where(signal <= 0.14, (signal - 0.0929) / 6.025, highlights)


_DECODERS = {"sdr": _decode_sdr, "hlg": _decode_hlg, "pq": _decode_pq, "d-log": _decode_d_log}
