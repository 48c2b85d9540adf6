"""`tracks.csv`, `mot.txt` and `objects.csv`."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from masthead.outputs.directory import ResultDirectory, encode_text
from masthead.outputs.frame_ordering import SettledFrames
from masthead.outputs.history import TrackHistory
from masthead.outputs.labels import Priority
from masthead.positions import Position
from masthead_shared.geolocation.coverage import COORDINATE_DECIMALS
from masthead_shared.security.spreadsheet import escape_csv_cell
from masthead_shared.tracks.enum_names import EVIDENCE_KINDS

TRACKS_FILE, MOT_FILE, OBJECTS_FILE = "tracks.csv", "mot.txt", "objects.csv"
POSITION_COLUMNS = (
    "latitude,longitude,error_radius_m,position_basis,speed_m_s,course_deg,size_m,position_time_s"
)
TRACK_COLUMNS = f"frame,time_s,track,label,score,x,y,width,height,evidence,track_id,{POSITION_COLUMNS}"
OBJECT_COLUMNS = (
    "track,label,score,person,watched,first_frame,last_frame,first_seen_s,last_seen_s,positions,"
    + "".join(f"share_{kind}," for kind in EVIDENCE_KINDS)
    + f"times_found_again,ending,last_x,last_y,last_width,last_height,track_id,{POSITION_COLUMNS}"
)


def format_position_cells(position: Position | None) -> str:
    if position is None:
        return "," * POSITION_COLUMNS.count(",")
    degrees = [f"{angle:.{COORDINATE_DECIMALS}f}" for angle in (position.latitude, position.longitude)]
    return ",".join(degrees + ["" if value is None else str(value) for value in position[2:]])


@lru_cache(maxsize=1024)
def _format_event_cells(
    number: int, track_id: str, label: str, score: float, position: Position | None
) -> tuple[str, str]:
    """Return the cells before and after the box, which are equal in all rows of one event."""
    return (
        f"{number},{escape_csv_cell(label)},{score:.3f}",
        f"{escape_csv_cell(track_id)},{format_position_cells(position)}",
    )


class TrackTableWriter:
    """Writes `tracks.csv` and `mot.txt` in whole frames, so that they stay valid if the process is killed."""

    def __init__(self, directory: ResultDirectory) -> None:
        self._tracks_file = directory.create_file(TRACKS_FILE)
        self._mot_file = directory.create_file(MOT_FILE)
        self._tracks_file.write(encode_text(TRACK_COLUMNS + "\n"))
        self._tracks_file.flush()

    def write_frames(self, frames: SettledFrames) -> None:
        track_rows, mot_rows = [], []
        for frame, boxes in frames.items():
            for number, track_id, label, score, time_s, box, evidence, position in boxes:
                box_cells = "%.2f,%.2f,%.2f,%.2f" % box  # noqa: UP031 (twice as fast, in the hot loop)
                prefix, suffix = _format_event_cells(number, track_id, label, score, position)
                track_rows.append(f"{frame},{time_s:.3f},{prefix},{box_cells},{evidence},{suffix}\n")
                mot_rows.append(f"{frame + 1},{number},{box_cells},1,-1,-1,-1\n")
        for file, rows in (self._tracks_file, track_rows), (self._mot_file, mot_rows):
            file.write(encode_text("".join(rows)))
            file.flush()

    def close(self) -> None:
        with self._mot_file:
            self._tracks_file.close()


def format_object_rows(histories: Iterable[TrackHistory]) -> Iterator[str]:
    yield OBJECT_COLUMNS + "\n"
    for history in histories:
        cells = [
            history.number,
            escape_csv_cell(history.label),
            f"{history.score:.3f}",
            int(history.priority == Priority.PERSON),
            int(history.is_watched),
            history.first_frame,
            history.last_frame,
            f"{history.first_seen_s:.3f}",
            f"{history.last_seen_s:.3f}",
            history.evidence_counts.total(),
            *(f"{fraction:.3f}" for fraction in history.evidence_fractions.values()),
            history.reacquisition_count,
            history.ending,
            *(f"{value:.2f}" for value in history.last_box),
            escape_csv_cell(history.track_id),
            format_position_cells(history.rounded_position),
        ]
        yield ",".join(map(str, cells)) + "\n"
