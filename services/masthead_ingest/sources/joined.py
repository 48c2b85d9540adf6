"""Plays the files into which a camera split one recording as a single source."""

from bisect import bisect
from collections.abc import Generator, Sequence
from contextlib import closing
from copy import copy
from dataclasses import replace
from itertools import accumulate

from masthead_ingest.frame import Frame, Source, SourceInfo
from masthead_shared.v1.header_pb2 import GAP_CAUSE_DAMAGED, End, Gap, Header


class JoinedRecording:
    """The parts must have equal frame sizes and rates, and known frame counts."""

    def __init__(self, parts: Sequence[Source]) -> None:
        self._parts = parts
        infos = [part.info for part in parts]
        self.starts_s = list(accumulate(map(compute_duration_s, infos[:-1]), initial=0.0))
        """Each part's first stream time. `read` corrects it by the preceding part's actual timestamps."""
        self.info = replace(
            infos[0],
            expected_frame_count=sum(info.expected_frame_count or 0 for info in infos),
            simulated=any(info.simulated for info in infos),
            warnings=tuple(warning for info in infos for warning in info.warnings),
            telemetry=self if any(info.telemetry for info in infos) else None,
        )

    def stamp_header(self, header: Header) -> None:
        """Set the header's telemetry and clocks from the part that contains `header.time_s`."""
        time_s = header.time_s
        index = max(bisect(self.starts_s, time_s) - 1, 0)
        if telemetry := self._parts[index].info.telemetry:
            header.time_s = time_s - self.starts_s[index]
            telemetry.stamp_header(header)
            header.time_s = time_s

    def read(self, skip_before_s: float = 0) -> Generator[Frame | Gap | End]:
        """A truncated part is followed by a gap, and the later parts are still read."""
        period_s, next_index, next_time_s = 1 / self.info.frame_rate, 0, 0.0
        for part_index, part in enumerate(self._parts):
            first_index, start_s, end = next_index, next_time_s, End()
            self.starts_s[part_index] = start_s
            with closing(part.read()) as items:
                for item in map(copy, items):
                    if isinstance(item, End):
                        end = item
                        continue
                    if isinstance(item, Gap):
                        item.start_s, item.end_s = start_s + item.start_s, start_s + item.end_s
                        next_index, next_time_s = next_index + item.frames, max(next_time_s, item.end_s)
                    else:
                        item.index, item.time_s = first_index + item.index, start_s + item.time_s
                        next_index, next_time_s = item.index + 1, item.time_s + period_s
                    yield item
            detail = f"{part.info.name!a}: {end.detail}"
            if part is self._parts[-1]:
                yield End(partial=True, detail=detail) if end.partial else end
            elif end.partial:
                end_s = max(start_s + compute_duration_s(part.info), next_time_s + period_s)
                frame_count = round((end_s - next_time_s) / period_s)
                yield Gap(
                    cause=GAP_CAUSE_DAMAGED,
                    start_s=next_time_s,
                    end_s=end_s,
                    frames=frame_count,
                    detail=detail,
                )
                next_index, next_time_s = next_index + frame_count, end_s


def compute_duration_s(info: SourceInfo) -> float:
    return (info.expected_frame_count or 0) / info.frame_rate
