"""Replaces the segments that expired from a stage's input topic while the stage was down."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

from masthead_shared.service_names import STAGES
from masthead_shared.v1.checkpoint_pb2 import Checkpoint
from masthead_shared.v1.header_pb2 import GAP_CAUSE_LOST, Gap, Header
from masthead_shared.v1.segment_pb2 import Segment


def create_placeholders(
    template: Header, checkpoints: Mapping[str, Checkpoint]
) -> Iterator[tuple[str, Segment]]:
    """Yield each stage that is behind its predecessor, with a gap numbered as the predecessor's last output.

    `checkpoints` is keyed by service. A checkpoint covers only acknowledged output, so the placeholder
    follows the real segment in the topic. The stage skips it as a duplicate unless that segment is missing.
    """
    for predecessor, stage in pairwise(("ingest", *STAGES)):
        sent, applied = (checkpoints.get(name, Checkpoint()) for name in (predecessor, stage))
        if sent.state.next_sequence <= applied.state.next_sequence or applied.HasField("end"):
            continue
        gap = Gap(
            cause=GAP_CAUSE_LOST,
            start_s=applied.state.time_s,
            end_s=sent.state.time_s,
            detail=f"segments expired before the {stage} read them",
        )
        segment = Segment(header=template, gap=gap, end=sent.end if sent.HasField("end") else None)
        header = segment.header
        header.epoch, header.time_s = sent.state.epoch, sent.state.time_s
        header.sequence = sent.state.next_sequence - 1
        yield stage, segment
