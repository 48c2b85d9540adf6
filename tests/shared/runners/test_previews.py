import cv2
import numpy as np

from masthead_fuser.settings import FuserSettings
from masthead_fuser.stage import Fuser
from masthead_shared.frames import previews
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.frames.evidence import FileEvidenceStore
from masthead_shared.frames.store import MemoryFrameStore
from masthead_shared.runners.previews import PreviewingStage
from masthead_shared.stage import apply_segments
from masthead_shared.v1.segment_pb2 import Segment


def test_previews_are_infrequent_until_requested_and_change_no_output(monkeypatch, tmp_path):
    monkeypatch.setattr(previews, "UNREQUESTED_INTERVAL_S", 600)
    store, preview_store = MemoryFrameStore(), previews.MemoryPreviewStore()
    store.put({"key": FrameBuffer.from_rgb(np.full((1080, 1920, 3), (200, 40, 40), np.uint8))})

    def apply_stage(stage):
        segment = Segment(header={"run_id": "run"}, frames=[{"key": "key"}], camera_motion=[{"a": 1}])
        return apply_segments(stage, [segment], {}, store)

    def request_preview():
        (preview,) = preview_store.request_previews({"run": previews.LARGE_PX})
        (expected,) = apply_stage(fuser)
        assert preview.update.publish_time.seconds > 0
        expected.publish_time.CopyFrom(preview.update.publish_time)
        assert preview.update == expected
        return cv2.imdecode(np.frombuffer(preview.jpeg, np.uint8), cv2.IMREAD_COLOR_RGB)

    fuser = Fuser(FuserSettings())
    assert apply_stage(PreviewingStage(fuser, preview_store, FileEvidenceStore(tmp_path, 0))) == apply_stage(
        fuser
    )
    assert preview_store.get_requested_width_px("run") == 0
    assert request_preview().shape == (270, 480, 3)
    apply_stage(PreviewingStage(fuser, preview_store, FileEvidenceStore(tmp_path, 0)))
    assert (request_preview().shape, request_preview()[0, 0].argmax()) == ((540, 960, 3), 0)
