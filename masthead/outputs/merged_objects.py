"""The merged object list of a scan or of several sources, and the files that are derived from it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from masthead.outputs.chart import build_chart
from masthead.outputs.directory import ResultDirectory
from masthead.outputs.drift import DriftModel
from masthead.outputs.exports.files import EXPORT_SERIALIZERS, write_export_files
from masthead.outputs.geojson import GEOJSON_FILE, serialize_feature_collection
from masthead.outputs.labels import LabelScheme, Priority
from masthead.outputs.merging import merge_observations
from masthead.outputs.observations import Observation
from masthead.outputs.summary import MergedSummary
from masthead.outputs.tables import OBJECTS_FILE, POSITION_COLUMNS, format_position_cells
from masthead_shared.geolocation.coverage import COORDINATE_DECIMALS, CoverageArea
from masthead_shared.security.spreadsheet import escape_csv_cell

OBSERVATIONS_FILE = "observations.csv"
MERGED_FILES = (OBJECTS_FILE, OBSERVATIONS_FILE, GEOJSON_FILE, *EXPORT_SERIALIZERS)
OBJECT_COLUMNS = (
    f"object,label,score,person,possible,observations,last_source,ending,position_time,{POSITION_COLUMNS},"
    "drift_time,drift_elapsed_s,drift_latitude,drift_longitude,drift_radius_m"
)
OBSERVATION_COLUMNS = (
    "object,directory,source,track,label,score,first_seen_s,last_seen_s,ending,x,y,width,height,track_id,"
    f"position_time,{POSITION_COLUMNS}"
)


class MergedObjects:
    def __init__(
        self, observations: Sequence[Observation], coverage_area: CoverageArea, drift_model: DriftModel
    ) -> None:
        self.objects = merge_observations(observations, drift_model.settings)
        self._coverage_area, self._drift_model = coverage_area, drift_model

    def update_summary(self, summary: MergedSummary, label_scheme: LabelScheme) -> None:
        confident = [item for item in self.objects if item.best.is_confident]
        summary.labels = label_scheme.sort_counts(Counter(item.best.label for item in confident))
        summary.people = sum(item.best.is_person for item in confident)
        summary.possible_people = len(self.objects) - len(confident)
        summary.objects = len(self.objects)
        summary.observations = sum(len(item.observations) for item in self.objects)
        summary.objects_with_position = sum(item.latest.position is not None for item in self.objects)
        summary.searched_m2 = round(self._coverage_area.compute_area_m2())

    def write_files(self, directory: ResultDirectory, summary: MergedSummary) -> None:
        directory.replace_file(OBJECTS_FILE, self._format_object_rows())
        directory.replace_file(OBSERVATIONS_FILE, self._format_observation_rows())
        if summary.objects_with_position or summary.searched_m2:
            features = serialize_feature_collection(self.objects, self._coverage_area, summary)
            directory.replace_file(GEOJSON_FILE, features)
        if summary.objects_with_position:
            write_export_files(directory, lambda: self.objects, self._drift_model, summary)

    def get_template_values(self) -> dict[str, object]:
        people = [item for item in self.objects if item.best.priority == Priority.PERSON]
        # The sort is stable, so the people who were lost in view come first, and all else stays in order.
        people.sort(key=lambda item: not item.latest.is_missing_person)
        shown = self.objects[: max(self._drift_model.settings.report_max_objects, len(people))]
        return {
            "people": people,
            "other_objects": shown[len(people) :],
            "drift_model": self._drift_model,
            "chart": build_chart(shown, self._coverage_area.compute_geometry()),
        }

    def _format_object_rows(self) -> Iterator[str]:
        yield OBJECT_COLUMNS + "\n"
        for item in self.objects:
            best, latest = item.best, item.latest
            cells: list[object] = [item.number, escape_csv_cell(best.label), f"{best.score:.3f}"]
            cells += int(best.is_person), int(not best.is_confident), len(item.observations)
            cells += escape_csv_cell(latest.source), latest.ending, _format_timed_position(latest)
            if estimate := self._drift_model.estimate_position(item):
                cells += latest.clock.format_iso(estimate.time_s), round(estimate.elapsed_s)
                cells += *(f"{angle:.{COORDINATE_DECIMALS}f}" for angle in estimate[:2]), estimate.radius_m
            else:
                cells += [""] * 5
            yield ",".join(map(str, cells)) + "\n"

    def _format_observation_rows(self) -> Iterator[str]:
        yield OBSERVATION_COLUMNS + "\n"
        for item in self.objects:
            for observation in item.observations:
                cells = [
                    item.number,
                    observation.directory and escape_csv_cell(observation.directory),
                    escape_csv_cell(observation.source),
                    observation.number if observation.track_id else "",
                    escape_csv_cell(observation.label),
                    f"{observation.score:.3f},{observation.first_seen_s:.3f},{observation.last_seen_s:.3f}",
                    observation.ending,
                    *(f"{value:.2f}" for value in observation.box),
                    observation.track_id and escape_csv_cell(observation.track_id),
                    _format_timed_position(observation),
                ]
                yield ",".join(map(str, cells)) + "\n"


def _format_timed_position(observation: Observation) -> str:
    return f"{observation.clock.format_iso(observation.time_s)},{format_position_cells(observation.position)}"
