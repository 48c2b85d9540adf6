"""Determines which frames depend on lost or corrupt data. Decoders output most of them without an error."""

from typing import NamedTuple

import av

from masthead_ingest.video.demuxer import DemuxedPacket
from masthead_ingest.video.nal_units import PacketHeaders

_MIN_REFRESH_FRAME_COUNT = 5
"""Parameter sets that repeat more often do not mark the cycles of an intra refresh."""


class ReferenceState(NamedTuple):
    """The state of the reference frames when a packet was decoded."""

    loss_count: int
    ends_refresh: bool


class ReferenceMonitor:
    """After a loss, frames are unusable until an intra frame, a complete intra refresh or a timeout."""

    def __init__(self, timeout_frame_count: int) -> None:
        self._timeout_frame_count = timeout_frame_count
        self._loss_count = self._recovered_loss_count = self._intra_frame_count = 0
        self._frames_since_loss = self._frames_since_parameter_sets = 0
        self._refresh_countdowns: list[int] = []
        """The reference frames that remain in each signaled refresh that started after the last loss."""
        self._has_corrupt_reference = self._is_corrupt_flag_latched = False
        self._has_signaled_refresh = False
        self._previous_timestamp_s: float | None = None

    def record_loss(self) -> None:
        """Record a loss before the next packet in decoding order."""
        self._loss_count += 1
        self._restart_recovery()

    def record_packet(self, packet: DemuxedPacket, headers: PacketHeaders) -> ReferenceState:
        """Call in decoding order."""
        if headers.follows_loss:
            self.record_loss()
        self._frames_since_loss += 1
        self._frames_since_parameter_sets += 1
        self._intra_frame_count += packet.data.is_keyframe and not headers.recovery_frame_count
        countdowns = [count - headers.is_reference for count in self._refresh_countdowns]
        if headers.recovery_frame_count is not None:
            self._has_signaled_refresh = True
            countdowns.append(min(headers.recovery_frame_count, self._timeout_frame_count))
        self._refresh_countdowns = [count for count in countdowns if count]
        ends_refresh = 0 in countdowns or self._frames_since_loss > self._timeout_frame_count
        if headers.has_parameter_sets:
            # Encoders such as x265 mark the start of each refresh only by repeating the parameter sets.
            ends_refresh |= (
                self._intra_frame_count <= 1
                and not self._has_signaled_refresh
                and _MIN_REFRESH_FRAME_COUNT <= self._frames_since_parameter_sets < self._frames_since_loss
            )
            self._frames_since_parameter_sets = 0
        return ReferenceState(self._loss_count, ends_refresh)

    def check_frame(
        self, frame: av.VideoFrame, packet: DemuxedPacket | None, state: ReferenceState | None
    ) -> bool:
        """Return whether `frame` is usable. Call in presentation order, with the state of its packet."""
        state = state or ReferenceState(self._loss_count, ends_refresh=False)
        if self._is_newly_corrupt(frame, packet):
            self._has_corrupt_reference = True
            self._restart_recovery()
        elif frame.key_frame or state.ends_refresh:
            self._has_corrupt_reference = False
            self._recovered_loss_count = max(self._recovered_loss_count, state.loss_count)
        # This also rejects an earlier frame that the loss delayed, whose estimated timestamp is wrong.
        self._has_corrupt_reference |= state.loss_count > self._recovered_loss_count
        return not self._has_corrupt_reference

    def _is_newly_corrupt(self, frame: av.VideoFrame, packet: DemuxedPacket | None) -> bool:
        """FFmpeg's HEVC decoder flags every frame from a missing reference until an intra frame.

        An intra refresh does not clear that flag, so only the timestamps reveal further losses.
        """
        previous_s, was_latched = self._previous_timestamp_s, self._is_corrupt_flag_latched
        self._previous_timestamp_s = timestamp_s = packet.timestamp_s if packet else None
        is_corrupt = frame.is_corrupt
        self._is_corrupt_flag_latched = is_corrupt and packet is not None and packet.codec.name == "hevc"
        if not (packet and was_latched and is_corrupt):
            return is_corrupt
        if timestamp_s is None or previous_s is None:
            return False
        return timestamp_s - previous_s > 1.5 / packet.codec.frame_rate

    def _restart_recovery(self) -> None:
        self._frames_since_loss, self._refresh_countdowns = 0, []
