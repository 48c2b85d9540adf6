"""Loads the settings. In increasing precedence: defaults, profile, TOML file, environment and flags."""

import difflib
import importlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from masthead.outputs.settings import OutputSettings
from masthead_assist.settings import AssistSettings
from masthead_detector.settings import DetectorSettings
from masthead_encoder.settings import EncoderSettings
from masthead_evaluation.settings import EvaluationSettings
from masthead_fuser.settings import FuserSettings
from masthead_gateway.settings import CotSettings, GatewaySettings
from masthead_ingest.settings import IngestSettings
from masthead_scorer.settings import ScorerSettings
from masthead_shared.documents import read_toml
from masthead_shared.errors import MastheadError
from masthead_shared.kafka.settings import KafkaSettings, TopicSettings
from masthead_shared.models.settings import RuntimeSettings
from masthead_shared.redis.settings import RedisSettings
from masthead_shared.rpc.settings import ClientSettings, GrpcSettings, SourceSettings
from masthead_shared.settings import ClusterSettings, PlayerSettings, Section, WorkerSettings
from masthead_tiler.settings import TilerSettings

SettingsLayer = Mapping[str, Mapping[str, Any]]
"""Values by section and field, such as `{"assist": {"enabled": False}}`."""

PROFILES = ("default", "paper")
_PREFIX, _DELIMITER = "MASTHEAD_", "__"
_MAX_FILE_BYTES = 250_000


class Settings(BaseSettings):
    """`Settings()` holds the defaults. `load_settings` applies everything else."""

    model_config = SettingsConfigDict(frozen=True, extra="forbid")

    runtime: RuntimeSettings = Field(default_factory=RuntimeSettings)
    ingest: IngestSettings = Field(default_factory=IngestSettings)
    tiler: TilerSettings = Field(default_factory=TilerSettings)
    encoder: EncoderSettings = Field(default_factory=EncoderSettings)
    scorer: ScorerSettings = Field(default_factory=ScorerSettings)
    detector: DetectorSettings = Field(default_factory=DetectorSettings)
    assist: AssistSettings = Field(default_factory=AssistSettings)
    fuser: FuserSettings = Field(default_factory=FuserSettings)
    evaluation: EvaluationSettings = Field(default_factory=EvaluationSettings)
    gateway: GatewaySettings = Field(default_factory=GatewaySettings)
    cot: CotSettings = Field(default_factory=CotSettings)
    outputs: OutputSettings = Field(default_factory=OutputSettings)
    cluster: ClusterSettings = Field(default_factory=ClusterSettings)
    kafka: KafkaSettings = Field(default_factory=KafkaSettings)
    topics: TopicSettings = Field(default_factory=TopicSettings)
    redis: RedisSettings = Field(default_factory=RedisSettings)
    worker: WorkerSettings = Field(default_factory=WorkerSettings)
    player: PlayerSettings = Field(default_factory=PlayerSettings)
    grpc: GrpcSettings = Field(default_factory=GrpcSettings)
    sources: SourceSettings = Field(default_factory=SourceSettings)
    client: ClientSettings = Field(default_factory=ClientSettings)

    @classmethod
    def settings_customise_sources(
        cls, settings_cls: type[BaseSettings], init_settings: PydanticBaseSettingsSource, *_: Any, **__: Any
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return (init_settings,)


SECTIONS: dict[str, type[Section]] = {name: type(section) for name, section in Settings()}


def load_settings(
    profile: str = "default", config: Path | None = None, overrides: SettingsLayer | None = None
) -> Settings:
    layers = {
        f"profile {profile}": get_profile_values(profile),
        str(config): _read_file(config) if config else {},
        "the environment": _read_environment(),
        "the options given": overrides or {},
    }
    values: dict[str, dict[str, Any]] = {}
    origins: dict[tuple[str | int, ...], str] = {}
    for origin, layer in layers.items():
        _check_names(layer, origin)
        for section, fields in layer.items():
            values.setdefault(section, {}).update(fields)
            origins |= {(section,): origin} | {(section, name): origin for name in fields}
    try:
        settings = Settings.model_validate(values)
    except ValidationError as error:
        first_error = error.errors()[0]  # the value is omitted, because it may be a password
        location = first_error["loc"][:2]
        name, origin = ".".join(map(str, location)), origins.get(location, "the settings")
        raise MastheadError(f"{name} in {origin}: {first_error['msg'].rstrip('.')}.") from error
    return _apply_class_roles(settings, origins.get(("assist", "assisted_labels")) == f"profile {profile}")


def _apply_class_roles(settings: Settings, assists_only_watched: bool) -> Settings:
    watched_labels = tuple(dict.fromkeys(settings.fuser.person_labels + settings.fuser.watched_labels))
    for label in watched_labels:
        if label in settings.detector.scenery_labels:
            raise MastheadError(
                f"{label!r} is both scenery and a person or watched class. Assign it one role."
            )
    if settings.detector.model and "classify_tracks" not in settings.fuser.model_fields_set:
        # The classifier knows only the bundled classes, and must not overrule a detector trained on site.
        fuser = settings.fuser.model_copy(update={"classify_tracks": False})
        settings = settings.model_copy(update={"fuser": fuser})
    if not assists_only_watched:
        return settings
    assist = settings.assist.model_copy(update={"assisted_labels": watched_labels})
    return settings.model_copy(update={"assist": assist})


def get_profile_values(profile: str) -> SettingsLayer:
    """Each section's module may define the profile's values as a constant, such as `PAPER`."""
    if profile not in PROFILES:
        raise MastheadError(f"Unknown profile {profile!r}. Choose {' or '.join(PROFILES)}.")
    modules = {name: importlib.import_module(section.__module__) for name, section in SECTIONS.items()}
    return {name: getattr(module, profile.upper(), {}) for name, module in modules.items()}


def _read_file(path: Path) -> SettingsLayer:
    resolution = "Specify a TOML file with `name = value` under `[section]`, and paths in 'quotes'."
    return read_toml(path, max_bytes=_MAX_FILE_BYTES, resolution=resolution)


def _read_environment() -> SettingsLayer:
    """Other MASTHEAD_ variables, such as MASTHEAD_DATA or those that Kubernetes injects, are ignored."""
    valid_names = [f"{_PREFIX}{name.replace('.', _DELIMITER)}".upper() for name in _list_setting_names()]
    single_underscore_names = {name.replace(_DELIMITER, "_") for name in valid_names}
    for name in map(str.upper, os.environ):
        has_setting_syntax = name.startswith(_PREFIX) and _DELIMITER in name
        has_wrong_delimiter = name in single_underscore_names and not os.environ.get(name, "").startswith(
            "tcp://"
        )
        if (has_setting_syntax or has_wrong_delimiter) and name not in valid_names:
            raise MastheadError(
                f"{name} in the environment is not a setting. {_suggest_name(name, valid_names)}"
            )
    try:
        return EnvSettingsSource(Settings, env_prefix=_PREFIX, env_nested_delimiter=_DELIMITER)()
    except (SettingsError, RecursionError) as error:
        raise MastheadError(f'The environment: {error}. Write a list as JSON: ["a", "b"].') from error


def _check_names(layer: SettingsLayer, origin: str) -> None:
    valid_names = _list_setting_names()
    for section, fields in layer.items():
        if not isinstance(fields, Mapping):
            raise MastheadError(
                f"{section} in {origin} is outside any section. {_suggest_name(section, valid_names)}"
            )
        for name in (f"{section}.{field}" for field in fields):
            if name not in valid_names:
                raise MastheadError(
                    f"{name} in {origin} is not a setting. {_suggest_name(name, valid_names)}"
                )
        if section not in SECTIONS:
            raise MastheadError(f"{section} in {origin} is not a section. {_suggest_name(section, SECTIONS)}")


def _list_setting_names() -> list[str]:
    return [f"{name}.{field}" for name, section in SECTIONS.items() for field in section.model_fields]


def _suggest_name(name: str, valid_names: Iterable[str]) -> str:
    matches = difflib.get_close_matches(name, list(valid_names), n=1)
    return f"Did you mean {matches[0]}?" if matches else "See docs/settings.md."
