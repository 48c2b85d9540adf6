"""Loads service definitions by name, and builds their stages."""

import importlib
from typing import Any

from masthead.settings import Settings
from masthead_shared.errors import MastheadError
from masthead_shared.service import ServiceDefinition
from masthead_shared.service_names import STAGES
from masthead_shared.stage import Stage

SEARCH_STAGES = STAGES[: STAGES.index("assist")]
TRACKING_STAGES = STAGES[len(SEARCH_STAGES) :]


def load_service(name: str) -> ServiceDefinition[Any]:
    definition: ServiceDefinition[Any] = importlib.import_module(f"masthead_{name}.service").SERVICE
    return definition


def build_stage(name: str, settings: Settings) -> Stage:
    if name in STAGES and (create_stage := load_service(name).create_stage):
        return create_stage(getattr(settings, name), settings.runtime)
    raise MastheadError(f"Unknown stage {name!r}. Choose from {', '.join(STAGES)}.")
