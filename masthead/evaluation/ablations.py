"""Ablations: settings overrides that each disable one component."""

from dataclasses import dataclass, field

from masthead.settings import Settings, SettingsLayer

BASELINE_NAME = "whole pipeline"
_UNREACHABLE = 1e9
_SCORE_NAMES = {
    "appearance": "the appearance cues",
    "reconstruction": "the VAE's error",
    "forest": "the forest",
    "farpoint": "Farpoint",
}


@dataclass(frozen=True)
class Ablation:
    name: str
    overrides: SettingsLayer = field(default_factory=dict)

    def apply(self, settings: Settings) -> Settings:
        sections = {}
        for name, fields in self.overrides.items():
            section = getattr(settings, name)
            sections[name] = section.model_validate({**dict(section), **fields})
        return settings.model_copy(update=sections)


GATE_ALONE = Ablation("gate alone", {"scorer": {f"{score}_weight": 0 for score in _SCORE_NAMES}})
NO_ANOMALY_SEARCH = Ablation(
    "without the anomaly search",
    {"tiler": {"selection": "gate", "min_gate_score": _UNREACHABLE, "water_tiles": 0}},
)
NO_ASSISTANCE = Ablation("without assistance", {"assist": {"enabled": False}})

_SCORER_ABLATIONS = [
    *(
        Ablation(f"without {name}", {"scorer": {f"{score}_weight": 0}})
        for score, name in _SCORE_NAMES.items()
    ),
    GATE_ALONE,
]
_DETECTOR_ABLATIONS = [
    Ablation("without the rolling sweep", {"detector": {"sweep_period_s": _UNREACHABLE}}),
    Ablation("without the detector", {"detector": {"min_score": 1 - 1e-7}}),
]
_TRACKER_ABLATIONS = [
    NO_ASSISTANCE,
    Ablation("without motion", {"assist": {"min_speed_sides_s": _UNREACHABLE}}),
    Ablation(
        "without stillness",
        {"assist": {"ncc_threshold": 1, "ncc_supported_threshold": 1, "any_cue_suffices": False}},
    ),
    Ablation("without re-identification", {"fuser": {"remember_s": 0}}),
]


def list_scorer_ablations(settings: Settings) -> list[Ablation]:
    return _filter_effective(_SCORER_ABLATIONS, settings) if settings.scorer.method == "combined" else []


def list_scan_ablations(settings: Settings) -> list[Ablation]:
    return [*list_scorer_ablations(settings), NO_ANOMALY_SEARCH]


def list_track_ablations(settings: Settings, *, include_search: bool) -> list[Ablation]:
    """`include_search` is false when the detections are supplied."""
    search = [*list_scan_ablations(settings), *_DETECTOR_ABLATIONS] if include_search else []
    return _filter_effective([*search, *_TRACKER_ABLATIONS], settings)


def _filter_effective(ablations: list[Ablation], settings: Settings) -> list[Ablation]:
    return [ablation for ablation in ablations if ablation.apply(settings) != settings]
