"""Scores tracks against ground truth: identity metrics, alert latency and false tracks."""

from collections import Counter, defaultdict
from statistics import median

import numpy as np
from pydantic import BaseModel

from masthead_evaluation.metrics.identity import IdentityScores, score_identities
from masthead_evaluation.metrics.pairing import NO_HIT, Pairing, pair_boxes
from masthead_evaluation.motchallenge import GroundTruth
from masthead_evaluation.settings import EvaluationSettings
from masthead_evaluation.tracks import Publication, TrackTable
from masthead_shared.arrays import Array
from masthead_shared.tracks.enum_names import EVIDENCE_KINDS, PERSON_REASONS
from masthead_shared.v1.alerts_pb2 import ALERT_REASON_PERSON_IN_WATER, ALERT_REASON_PERSON_LOST

_MIN_HIT_FRACTION = 0.5
_PERSON_CLASS = "swimmer"

type _HitsByTrack = dict[int, list[tuple[int, int]]]
"""The frame index and object id of each hit of each true track, in order of frame."""


class ObjectScore(BaseModel):
    id: int
    label: str
    frames: int
    tracked_share: float
    """Fraction of its frames in which a true track hits it."""
    tracks: list[int]
    """The true tracks that hit it, by descending hit count."""
    reported_label: str
    """Label of the first entry of `tracks`."""
    first_track_s: float | None
    """Time from its first labeled frame to the first start event of a track on it. None if there is none."""
    first_alert_s: float | None


class EvidenceScore(BaseModel):
    positions: int
    on_object_share: float | None
    tracks_helped: int
    """True tracks with at least one hit from this kind of evidence: the fusion paper's Table 7."""
    helped_share: float | None


class TrackScores(BaseModel):
    identity: IdentityScores | None
    """None if the ground truth is empty."""
    objects: list[ObjectScore]
    objects_found: int
    objects_alerted: int | None
    """None, like the latencies, if the output format has no alerts."""
    median_first_alert_s: float | None
    slowest_first_alert_s: float | None
    tracks: int
    false_tracks: list[int]
    """Tracks of which less than half the positions hit a labeled object."""
    false_tracks_a_minute: float | None
    false_alerts: int | None
    """Alerts about false tracks, and person alerts about objects that are labeled as another class."""
    evidence: dict[str, EvidenceScore]
    """By evidence kind. Empty if the output format has no evidence."""


def score_tracks(
    truth: GroundTruth, tracks: TrackTable, settings: EvaluationSettings | None = None
) -> TrackScores:
    """Labeled frames that were not analyzed count as missed."""
    settings = settings or EvaluationSettings()
    ignored_ids = [object_id for object_id, name in truth.labels.items() if not settings.resolve_class(name)]
    is_ignored = truth.is_ignored | np.isin(truth.ids, ignored_ids)
    pairing = pair_boxes(truth, is_ignored, tracks, settings)
    identity = None
    if not is_ignored.all():
        identity = score_identities(pairing, truth.ids, tracks.ids, settings.max_identities)

    track_ids, track_indices = np.unique(tracks.ids[pairing.is_scored], return_inverse=True)
    is_hit = pairing.hit_rows != NO_HIT
    hit_fractions = np.bincount(track_indices, is_hit[pairing.is_scored]) / np.bincount(track_indices)
    true_track_ids = track_ids[hit_fractions >= _MIN_HIT_FRACTION]
    false_tracks = set(track_ids[hit_fractions < _MIN_HIT_FRACTION].tolist())
    is_true_hit = is_hit & np.isin(tracks.ids, true_track_ids)

    hit_rows = np.where(is_true_hit, pairing.hit_rows, NO_HIT)
    hits_by_track = _list_hits_by_track(truth, tracks, hit_rows)
    objects = _score_objects(truth, is_ignored, tracks, hit_rows, hits_by_track)
    alert_latencies_s = [item.first_alert_s for item in objects if item.first_alert_s is not None]
    alerts = tracks.alerts
    distinct_alerts = _remove_repeated_person_alerts(alerts or [])
    false_alert_count = sum(alert.track_number in false_tracks for alert in distinct_alerts)
    false_alert_count += _count_false_person_alerts(distinct_alerts, hits_by_track, truth, settings)
    return TrackScores(
        identity=identity,
        objects=objects,
        objects_found=sum(bool(item.tracks) for item in objects),
        objects_alerted=None if alerts is None or not tracks.frame_rate else len(alert_latencies_s),
        median_first_alert_s=median(alert_latencies_s) if alert_latencies_s else None,
        slowest_first_alert_s=max(alert_latencies_s, default=None),
        tracks=len(track_ids),
        false_tracks=sorted(false_tracks),
        false_tracks_a_minute=60 * len(false_tracks) / tracks.analyzed_s if tracks.analyzed_s else None,
        false_alerts=None if alerts is None else false_alert_count,
        evidence=_score_evidence(tracks, pairing, is_true_hit, len(true_track_ids)),
    )


def _list_hits_by_track(truth: GroundTruth, tracks: TrackTable, hit_rows: Array) -> _HitsByTrack:
    rows = np.flatnonzero(hit_rows != NO_HIT)
    rows = rows[np.argsort(tracks.frames[rows], kind="stable")]
    hits_by_track: _HitsByTrack = defaultdict(list)
    columns = tracks.ids[rows], tracks.frames[rows], truth.ids[hit_rows[rows]]
    for track_id, frame, object_id in zip(*(column.tolist() for column in columns), strict=True):
        hits_by_track[track_id].append((frame, object_id))
    return hits_by_track


def _find_object_id(publication: Publication, hits_by_track: _HitsByTrack) -> int | None:
    """A publication belongs to the object of its track's nearest hit."""
    hits = hits_by_track.get(publication.track_number, [])
    distances = ((abs(frame - publication.frame_index), object_id) for frame, object_id in hits)
    return min(distances)[1] if hits else None


def _remove_repeated_person_alerts(alerts: list[Publication]) -> list[Publication]:
    """A lost-person alert makes no new claim if its track has already been reported as a person."""
    reported = {alert.track_number for alert in alerts if alert.reason == ALERT_REASON_PERSON_IN_WATER}
    return [
        alert
        for alert in alerts
        if alert.reason != ALERT_REASON_PERSON_LOST or alert.track_number not in reported
    ]


def _count_false_person_alerts(
    alerts: list[Publication], hits_by_track: _HitsByTrack, truth: GroundTruth, settings: EvaluationSettings
) -> int:
    """An object without a class name may be a person. The alerts reveal a custom model's person classes."""
    person_labels = (alert.label for alert in alerts if alert.reason == ALERT_REASON_PERSON_IN_WATER)
    person_classes = {_PERSON_CLASS, *map(settings.resolve_class, person_labels)} - {
        "boat",
        "float",
        "unknown",
    }
    object_ids = (_find_object_id(alert, hits_by_track) for alert in alerts if alert.reason in PERSON_REASONS)
    labels = (truth.labels.get(object_id, "") for object_id in object_ids if object_id is not None)
    classes = map(settings.resolve_class, labels)
    return sum(bool(name) and not name.isdigit() and name not in person_classes for name in classes)


def _score_objects(
    truth: GroundTruth, is_ignored: Array, tracks: TrackTable, hit_rows: Array, hits_by_track: _HitsByTrack
) -> list[ObjectScore]:
    """`hit_rows` holds the ground-truth row that each position of a true track hits, or NO_HIT."""
    order = np.flatnonzero(~is_ignored)
    order = order[np.argsort(truth.frames[order], kind="stable")]
    object_ids, first_indices, frame_counts = np.unique(
        truth.ids[order], return_index=True, return_counts=True
    )
    first_frames = dict(zip(object_ids.tolist(), truth.frames[order][first_indices].tolist(), strict=True))

    hit_counts: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for track_id, hits in hits_by_track.items():
        for _, object_id in hits:
            hit_counts[object_id][track_id] += 1
    tracked_frame_counts = Counter(truth.ids[np.unique(hit_rows[hit_rows != NO_HIT])].tolist())
    first_alerts = [alert for alert in tracks.alerts or [] if alert.reason != ALERT_REASON_PERSON_LOST]
    start_latencies_s, alert_latencies_s = (
        _compute_first_latencies(publications or [], hits_by_track, first_frames, tracks.frame_rate)
        for publications in (tracks.starts, first_alerts)
    )

    scores = []
    for object_id, frame_count in zip(object_ids.tolist(), frame_counts.tolist(), strict=True):
        ranked_track_ids = [track_id for track_id, _ in hit_counts[object_id].most_common()]
        scores.append(
            ObjectScore(
                id=object_id,
                label=truth.labels.get(object_id, ""),
                frames=frame_count,
                tracked_share=tracked_frame_counts[object_id] / frame_count,
                tracks=ranked_track_ids,
                reported_label=tracks.labels.get(ranked_track_ids[0], "") if ranked_track_ids else "",
                first_track_s=start_latencies_s.get(object_id),
                first_alert_s=alert_latencies_s.get(object_id),
            )
        )
    return scores


def _compute_first_latencies(
    publications: list[Publication],
    hits_by_track: _HitsByTrack,
    first_frames: dict[int, int],
    frame_rate: float,
) -> dict[int, float]:
    """Returns latencies by object id."""
    latencies_s: dict[int, float] = {}
    for publication in publications:
        if frame_rate and (object_id := _find_object_id(publication, hits_by_track)) is not None:
            frame_count = publication.frame_index - first_frames[object_id]
            latency_s = max(0.0, frame_count / frame_rate + publication.delay_s)
            latencies_s[object_id] = min(latency_s, latencies_s.get(object_id, latency_s))
    return latencies_s


def _score_evidence(
    tracks: TrackTable, pairing: Pairing, is_true_hit: Array, true_track_count: int
) -> dict[str, EvidenceScore]:
    scores = {}
    for kind, value in EVIDENCE_KINDS.items() if tracks.evidence.any() else ():
        rows = pairing.is_scored & (tracks.evidence == value)
        helped_count = len(np.unique(tracks.ids[rows & is_true_hit]))
        scores[kind] = EvidenceScore(
            positions=int(rows.sum()),
            on_object_share=float((pairing.hit_rows[rows] != NO_HIT).mean()) if rows.any() else None,
            tracks_helped=helped_count,
            helped_share=helped_count / true_track_count if true_track_count else None,
        )
    return scores
