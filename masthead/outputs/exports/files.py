"""Writes the export files, which a run, a scan and a merged report share."""

from collections.abc import Callable, Iterable

from masthead.outputs.directory import ResultDirectory
from masthead.outputs.drift import DriftModel
from masthead.outputs.exports.caltopo import CALTOPO_FILE, serialize_caltopo
from masthead.outputs.exports.gpx import GPX_FILE, serialize_gpx
from masthead.outputs.exports.kml import KML_FILE, serialize_kml
from masthead.outputs.exports.waypoints import iterate_waypoints
from masthead.outputs.observations import SearchObject
from masthead.outputs.summary import Summary

EXPORT_SERIALIZERS = {GPX_FILE: serialize_gpx, KML_FILE: serialize_kml, CALTOPO_FILE: serialize_caltopo}


def write_export_files(
    directory: ResultDirectory,
    iterate_objects: Callable[[], Iterable[SearchObject]],
    drift_model: DriftModel,
    summary: Summary,
) -> None:
    title = f"Masthead: {directory.path.absolute().name}{' (partial)' if summary.partial else ''}"
    for name, serialize in EXPORT_SERIALIZERS.items():
        waypoints = iterate_waypoints(iterate_objects(), drift_model, is_simulated=summary.simulated)
        directory.replace_file(name, serialize(waypoints, title))
