"""The current state of every track, rebuilt from checkpoints and track updates."""

from collections import defaultdict
from dataclasses import dataclass, field

from masthead_fuser.geolocator import get_position
from masthead_shared.tracks.state import TrackState
from masthead_shared.v1.checkpoint_pb2 import Checkpoint
from masthead_shared.v1.fuser_service_pb2 import RunTracks
from masthead_shared.v1.tracks_pb2 import TrackUpdate


@dataclass
class _IndexedRun:
    metadata: RunTracks
    """All fields of the run's message except `tracks`."""
    next_sequence: int = 0
    is_ended: bool = False
    tracks: defaultdict[int, TrackState] = field(default_factory=lambda: defaultdict(TrackState))

    def to_message(self, *, include_ended: bool) -> RunTracks:
        message = RunTracks()
        message.CopyFrom(self.metadata)
        for number, track in sorted(self.tracks.items()):
            if include_ended or not track.is_ended:
                message.tracks.add(
                    track_id=track.track_id,
                    number=number,
                    label=track.label,
                    last_seen=track.last_observed_point,
                    loss_cause=track.loss_cause,
                    ended=track.is_ended,
                    position=track.position,
                )
        return message


class TrackIndex:
    """Expects checkpoints and then updates, each in chronological order."""

    def __init__(self) -> None:
        self._runs: dict[str, _IndexedRun] = {}

    def restore_checkpoint(self, checkpoint: Checkpoint) -> None:
        state = checkpoint.state
        metadata = RunTracks(stream=checkpoint.stream, run_id=checkpoint.run_id, time_s=state.time_s)
        run = _IndexedRun(metadata, state.next_sequence, checkpoint.HasField("end"))
        self._runs[checkpoint.run_id] = run
        for track in state.fuser.tracks:
            if track.number:
                run.tracks[track.number] = TrackState(
                    track_id=track.id,
                    number=track.number,
                    label=track.label,
                    loss_cause=track.loss_cause,
                    last_observed_point=track.last_seen,
                    position=get_position(track),
                )

    def apply_update(self, update: TrackUpdate) -> None:
        header = update.header
        metadata = RunTracks(stream=header.stream, run_id=header.run_id)
        run = self._runs.setdefault(header.run_id, _IndexedRun(metadata))
        run.metadata.valid_until.CopyFrom(update.valid_until)
        if header.sequence < run.next_sequence:
            return
        run.next_sequence, run.metadata.time_s = header.sequence + 1, header.time_s
        run.is_ended = update.HasField("end")
        for event in update.events:
            run.tracks[event.number].apply_event(event)

    def list_active_runs(self) -> list[RunTracks]:
        """Return each stream's latest run unless it has ended, without its ended tracks."""
        latest_runs = {run.metadata.stream: run for run in self._runs.values()}
        return [
            run.to_message(include_ended=False) for _, run in sorted(latest_runs.items()) if not run.is_ended
        ]

    def list_all_runs(self) -> list[RunTracks]:
        return [run.to_message(include_ended=True) for run in self._runs.values()]
