"""Produces previews and evidence in the fuser, the last stage that has both a keyframe and its tracks."""

import time
from collections.abc import Sequence

from masthead_shared.frames.evidence import EvidenceStore
from masthead_shared.frames.previews import MIN_INTERVAL_S, PreviewStore, encode_evidence, encode_preview
from masthead_shared.stage import Job, Output, Stage
from masthead_shared.v1.console_pb2 import Preview
from masthead_shared.v1.tracks_pb2 import TrackUpdate


class PreviewingStage:
    """Wraps the fuser and stores each alert's frame and any requested previews. Outputs are unchanged."""

    def __init__(self, fuser: Stage, store: PreviewStore, evidence: EvidenceStore) -> None:
        self._fuser, self._store, self._evidence = fuser, store, evidence
        self.name, self.version, self.frame_requirement = fuser.name, fuser.version, fuser.frame_requirement
        self._due_s: dict[str, float] = {}

    def process(self, jobs: Sequence[Job]) -> Sequence[Output]:
        outputs = self._fuser.process(jobs)
        now_s = time.monotonic()
        self._due_s = {run_id: due_s for run_id, due_s in self._due_s.items() if due_s > now_s}
        updates = {output.header.run_id: output for output in outputs if isinstance(output, TrackUpdate)}
        for job in jobs:
            run_id, frames = job.segment.header.run_id, job.segment.frames
            if frames and updates[run_id].alert_count and (keyframe := job.store.get([frames[-1].key])[0]):
                self._evidence.put(_create_preview(updates[run_id], encode_evidence(keyframe.rgb)))
            if not frames or run_id in self._due_s:
                continue
            width_px = self._store.get_requested_width_px(run_id)
            if width_px and (keyframe := job.store.get([frames[-1].key])[0]):
                self._store.put(_create_preview(updates[run_id], encode_preview(keyframe, width_px)))
                self._due_s[run_id] = now_s + MIN_INTERVAL_S[width_px]
        return outputs


def _create_preview(update: TrackUpdate, jpeg: bytes) -> Preview:
    """The runner has not set `publish_time` yet. An object that is drawn in the frame gets this time."""
    preview = Preview(update=update, jpeg=jpeg)
    preview.update.publish_time.GetCurrentTime()
    return preview
