import numpy as np

from masthead_detector.segmenter import SurfaceSegmenter
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.models.settings import RuntimeSettings
from tests.support.flights import get_short_flight


def test_black_bars_are_not_water():
    rgb = np.pad(get_short_flight()[1][0], ((0, 0), (160, 160), (0, 0)))
    mask = SurfaceSegmenter(RuntimeSettings()).segment_frame(FrameBuffer.from_rgb(rgb))
    water = np.frombuffer(mask.water, np.uint8).reshape(mask.height, mask.width)
    assert water[:, :7].max() == water[:, -7:].max() == 0
    assert water[:, 10:-10].mean() > 200
