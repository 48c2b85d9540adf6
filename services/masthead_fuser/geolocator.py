"""Updates each track's geographic position, and projects the positions of lost tracks into the frame."""

from collections.abc import Sequence

import numpy as np

from masthead_fuser import velocity
from masthead_fuser.classifier import classify_track
from masthead_fuser.predictor import WARP_ERROR_FRACTION
from masthead_fuser.settings import FuserSettings
from masthead_shared.geolocation import earth
from masthead_shared.geolocation.camera import Camera
from masthead_shared.geolocation.locate import locate_boxes
from masthead_shared.geometry.boxes import Box
from masthead_shared.geometry.transforms import from_point, to_point
from masthead_shared.v1.header_pb2 import Header
from masthead_shared.v1.position_pb2 import POSITION_BASIS_RAY, Position
from masthead_shared.v1.segment_pb2 import Segment
from masthead_shared.v1.state_pb2 import FuserTrack
from masthead_shared.v1.tracks_pb2 import LOSS_CAUSE_NOT_LOOKING

MAX_RAY_POSITION_AGE_S = 5.0
"""Up to this age, a position with basis RAY is kept in preference to a newer one with basis AIRCRAFT."""


def geolocate_tracks(tracks: Sequence[FuserTrack], segment: Segment, settings: FuserSettings) -> None:
    header, start_s = segment.header, segment.frames[0].time_s
    if header.HasField("telemetry"):
        _update_positions([track for track in tracks if track.last_seen.time_s >= start_s], header, settings)
        lost = [track for track in tracks if not track.tracklet_id and is_geolocated(track)]
        _project_boxes(
            [track for track in lost if track.world.position.time_s == track.last_seen.time_s], header
        )


def is_geolocated(track: FuserTrack) -> bool:
    """Whether the track's position is the target's own rather than the aircraft's."""
    return track.world.position.basis == POSITION_BASIS_RAY


def get_position(track: FuserTrack) -> Position | None:
    return track.world.position if track.world.HasField("position") else None


def _update_positions(tracks: Sequence[FuserTrack], header: Header, settings: FuserSettings) -> None:
    is_person = [classify_track(track, settings).label in settings.person_labels for track in tracks]
    positions = locate_boxes(header, [track.box for track in tracks], is_person)
    located = [(track, position) for track, position in zip(tracks, positions, strict=True) if position]
    if not located:
        return
    previous = [track.world.position if is_geolocated(track) else position for track, position in located]
    displacements_m = earth.compute_offsets(
        *_to_coordinates(previous), *_to_coordinates([new for _, new in located])
    )
    frame_bounds = Box.from_frame_size(header.width, header.height)
    for (track, position), displacement_m in zip(located, displacements_m.tolist(), strict=True):
        world, position.time_s = track.world, track.last_seen.time_s
        if position.basis == POSITION_BASIS_RAY:
            box = Box.from_message(track.box)
            if is_geolocated(track):
                # The center of a box that is clipped by the frame's edge moves with the camera.
                is_reliable = Box(box.center, box.size + 4 + 4j).compute_fraction_inside(frame_bounds) > 0.999
                m_per_px = position.size_m / max(box.long_side, 1)
                image_shift_m = abs(box.center - from_point(world.measured_px)) * m_per_px
                velocity.update_filter(
                    world, position, displacement_m, image_shift_m, is_reliable=is_reliable
                )
            else:
                velocity.reset_filter(world, position)
            world.measured_px.CopyFrom(to_point(box.center))
        elif is_geolocated(track) and position.time_s - world.position.time_s < MAX_RAY_POSITION_AGE_S:
            continue
        world.position.CopyFrom(position)
        world.is_box_projected = False


def _project_boxes(lost_tracks: Sequence[FuserTrack], header: Header) -> None:
    """Replace a warped box by its position's projection once that is the more accurate of the two."""
    camera = Camera.from_full_pose(header) if lost_tracks else None
    if camera is None:
        return
    coordinates = _to_coordinates([track.world.position for track in lost_tracks])
    offsets_m = earth.compute_offsets(header.telemetry.latitude, header.telemetry.longitude, *coordinates)
    pixels, scales = camera.project_to_pixels(offsets_m)
    for track, pixel, px_per_m in zip(lost_tracks, pixels.tolist(), scales.tolist(), strict=True):
        box, position = Box.from_message(track.box), track.world.position
        error_px = position.error_radius_m * px_per_m
        if (
            track.world.is_box_projected
            or track.is_box_unreliable
            or track.loss_cause == LOSS_CAUSE_NOT_LOOKING
            or WARP_ERROR_FRACTION * track.warp_distance_px > error_px / 2
            or abs(pixel - box.center) > error_px
        ):
            scale = position.size_m * px_per_m / max(box.long_side, 1e-3)
            track.box.CopyFrom(Box(pixel, box.size * scale).to_message())
            track.world.is_box_projected, track.is_box_unreliable = True, False


def _to_coordinates(positions: Sequence[Position]) -> np.ndarray:
    """Return two rows: latitudes and longitudes."""
    return np.array([(position.latitude, position.longitude) for position in positions]).T
