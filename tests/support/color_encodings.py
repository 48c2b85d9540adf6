"""Encodes an sRGB image as wide-gamut, HDR or log video, by the standards' forward formulas."""

from typing import NamedTuple

import av
import cv2
import numpy as np

BT709_TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
BT709_TO_D_GAMUT = np.array([[0.6163, 0.2857, 0.0980], [0.0505, 0.7990, 0.1505], [0.0292, 0.1604, 0.8104]])
LUMA_WEIGHTS = {1: (0.2126, 0.0722), 2: (0.299, 0.114), 6: (0.299, 0.114), 9: (0.2627, 0.0593)}


def encode_srgb(linear):
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def encode_hlg(linear):
    scene = 0.265 * linear
    highlights = 0.17883277 * np.log(np.maximum(12 * scene, 1) - 0.28466892) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), highlights)


def encode_pq(linear):
    power = (linear * 203 / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def encode_d_log(linear):
    highlights = np.log10(linear * 0.9892 + 0.0108) * 0.256663 + 0.584555
    return np.where(linear <= 0.0078, 6.025 * linear + 0.0929, highlights)


class Encoding(NamedTuple):
    tags: tuple[int, int, int]
    """The matrix, primaries and transfer function, as ITU-T H.273 code points."""
    bit_depth: int = 8
    curve: object = encode_srgb
    gamut: np.ndarray = np.eye(3)
    is_full_range: bool = False


ENCODINGS = {
    "untagged": Encoding((2, 2, 2)),
    "bt601": Encoding((6, 6, 6)),
    "bt709": Encoding((1, 1, 1)),
    "bt709 full range": Encoding((1, 1, 1), is_full_range=True),
    "bt709 10-bit": Encoding((1, 1, 1), 10),
    "bt2020": Encoding((9, 9, 14), 10, gamut=BT709_TO_BT2020),
    "hlg": Encoding((9, 9, 18), 10, encode_hlg, BT709_TO_BT2020),
    "hlg full range 8-bit": Encoding((9, 9, 18), 8, encode_hlg, BT709_TO_BT2020, is_full_range=True),
    "pq": Encoding((9, 9, 16), 10, encode_pq, BT709_TO_BT2020),
    "d-log": Encoding((1, 1, 1), 10, encode_d_log, BT709_TO_D_GAMUT),
}


def encode_frame(rgb, name):
    encoding, levels = ENCODINGS[name], np.arange(256, dtype=np.float32) / 255
    linear = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)[rgb]
    red, green, blue = cv2.split(encoding.curve(cv2.transform(linear, encoding.gamut)))
    red_weight, blue_weight = LUMA_WEIGHTS[encoding.tags[0]]
    luma = red_weight * red + (1 - red_weight - blue_weight) * green + blue_weight * blue
    u, v = (blue - luma) / (2 - 2 * blue_weight), (red - luma) / (2 - 2 * red_weight)
    scale, peak = 2 ** (encoding.bit_depth - 8), 2**encoding.bit_depth - 1
    planes = [luma * peak if encoding.is_full_range else (16 + 219 * luma) * scale]
    for chroma in u, v:
        halved = cv2.resize(chroma, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        planes.append(128 * scale + halved * (peak if encoding.is_full_range else 224 * scale))
    frame = av.VideoFrame(rgb.shape[1], rgb.shape[0], "yuv420p" if scale == 1 else "yuv420p10le")
    for target, plane in zip(frame.planes, planes, strict=True):
        rows = np.frombuffer(target, np.uint8 if scale == 1 else np.uint16).reshape(target.height, -1)
        rows[:, : target.width] = np.rint(plane).clip(0, peak)
    frame.colorspace, frame.color_primaries, frame.color_trc = encoding.tags
    frame.color_range = 2 if encoding.is_full_range else 1
    return frame


def write_encoded_video(path, rgb, name):
    frame = encode_frame(rgb, name)
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", 25, {"qp": "0"})
        context = stream.cctx
        context.width, context.height, context.pix_fmt = frame.width, frame.height, frame.format.name
        context.colorspace, context.color_primaries, context.color_trc = ENCODINGS[name].tags
        context.color_range = frame.color_range
        file.mux([*stream.encode(frame), *stream.encode()])
    return path
