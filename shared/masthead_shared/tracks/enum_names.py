"""The names of protobuf enum values, as spelled in output files, feeds and the Python API."""

from google.protobuf.descriptor import EnumDescriptor

from masthead_shared.v1.alerts_pb2 import ALERT_REASON_PERSON_IN_WATER, ALERT_REASON_PERSON_LOST, AlertReason
from masthead_shared.v1.header_pb2 import GapCause
from masthead_shared.v1.position_pb2 import PositionBasis
from masthead_shared.v1.tracks_pb2 import Evidence, LossCause, TrackEventKind

UNKNOWN_LABEL = "unknown"
"""The label of an object that the detector has not classified."""
PERSON_REASONS = frozenset({ALERT_REASON_PERSON_IN_WATER, ALERT_REASON_PERSON_LOST})


class EnumNames(dict[int, str]):
    """Maps enum numbers to lowercase names without the prefix: `EVIDENCE_MOTION` maps to `motion`."""

    def __init__(self, enum: EnumDescriptor) -> None:
        prefix = enum.values_by_number[0].name.removesuffix("UNSPECIFIED")
        super().__init__({value.number: value.name.removeprefix(prefix).lower() for value in enum.values})

    def __missing__(self, number: int) -> str:
        """A `number` added by a newer schema version maps to `unspecified`."""
        return self[0]


ALERT_REASONS = EnumNames(AlertReason.DESCRIPTOR)
EVENT_KINDS = EnumNames(TrackEventKind.DESCRIPTOR)
EVIDENCE = EnumNames(Evidence.DESCRIPTOR)
GAP_CAUSES = EnumNames(GapCause.DESCRIPTOR)
LOSS_CAUSES = EnumNames(LossCause.DESCRIPTOR)
POSITION_BASES = EnumNames(PositionBasis.DESCRIPTOR)
EVIDENCE_KINDS = {name: value for value, name in EVIDENCE.items() if value}
