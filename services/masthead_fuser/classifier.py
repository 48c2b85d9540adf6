"""Labels a track from the detector's votes and the crop classifier's probabilities."""

from typing import NamedTuple

from masthead_fuser.appearance import MIN_DECISIVE_PROBABILITY, get_class_probabilities
from masthead_fuser.settings import FuserSettings
from masthead_shared.tracks.enum_names import UNKNOWN_LABEL
from masthead_shared.v1.state_pb2 import FuserTrack

HYSTERESIS_FACTOR = 1.25
"""A published label changes only if another label's support exceeds its own by this factor."""
CLASS_BY_LABEL = {"swimmer": "person", "boat": "vessel", "float": "float"}
VOTE_SMOOTHING, PROBABILITY_SMOOTHING = 0.15, 0.02
"""Added to each model's estimate, so that neither can rule a label out alone."""
FLOAT_WEIGHT = 0.25
"""A person in a life jacket resembles a float, which raises no alert, so that label needs more support."""
LIFE_JACKET_FRACTION = 0.2
"""The part of the classifier's probability of a float that counts as agreement with the label `swimmer`."""
MIN_SWIMMER_TO_BOAT_RATIO = 4
"""What resembles both a swimmer and a boat is `unknown`, which alerts without reporting a person."""
MIN_CONFIDENT_PROBABILITY = 0.7
"""With a quarter of the detector's votes, this makes up for a mean score below `fuser.firm_score`."""
MIN_AGREEING_PROBABILITY = 0.3
"""The classifier's probability that lets the detector's label stand."""


class Classification(NamedTuple):
    label: str
    score: float
    """The label's score sum divided by the number of detections of all classes, or the classifier's
    probability if the detector did not assign the label."""


_UNCLASSIFIED = Classification(UNKNOWN_LABEL, 0.0)


def classify_track(track: FuserTrack, settings: FuserSettings) -> Classification:
    """Where the two models disagree the label is `unknown`. A published class never reverts to `unknown`."""
    score_sums = {vote.label: vote.score_sum for vote in track.votes}
    total, support = sum(score_sums.values()), score_sums
    if probabilities := get_class_probabilities(track):
        probabilities = {label: probabilities[name] for label, name in CLASS_BY_LABEL.items()}
        support = {
            label: (score_sums.get(label, 0) / (total or 1) + VOTE_SMOOTHING)
            * (probability + PROBABILITY_SMOOTHING)
            * (FLOAT_WEIGHT if label == "float" else 1)
            for label, probability in probabilities.items()
        }
    if not support:
        return _UNCLASSIFIED
    label = max(
        support, key=lambda label: support[label] * (HYSTERESIS_FACTOR if label == track.label else 1)
    )
    probability = probabilities.get(label, 0)
    detection_count = sum(vote.detection_count for vote in track.votes)
    score = min(score_sums[label] / detection_count, 1.0) if label in score_sums else probability
    if track.label in ("", UNKNOWN_LABEL):
        is_decisive = probability >= MIN_DECISIVE_PROBABILITY
        if total < max(settings.confirm_score_total, settings.min_mean_score * min(track.hit_count, 30)):
            is_accepted = is_decisive and track.classification_count > 1
        else:
            # A class that raises no alert needs high confidence: it may be a life jacket in use.
            is_shared = probability >= MIN_CONFIDENT_PROBABILITY and score_sums.get(label, 0) >= total / 4
            is_confident = (
                is_watched(label, settings) or score >= settings.firm_score or is_decisive or is_shared
            )
            agreement = probability + LIFE_JACKET_FRACTION * probabilities.get("float", 0) * (
                label == "swimmer"
            )
            is_accepted = is_confident and (not probabilities or agreement >= MIN_AGREEING_PROBABILITY)
        if probabilities and label == "swimmer":
            # The classifier's doubt counts by itself only if the detector has also seen a boat.
            estimate = probabilities if "boat" in score_sums else support
            is_accepted &= estimate["swimmer"] >= MIN_SWIMMER_TO_BOAT_RATIO * estimate["boat"]
        if not is_accepted:
            return _UNCLASSIFIED
    return Classification(label, score)


def is_watched(label: str, settings: FuserSettings) -> bool:
    return label in settings.person_labels or label in settings.watched_labels
