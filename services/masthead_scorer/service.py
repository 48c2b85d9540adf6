"""The scorer's service definition."""

from typing import TYPE_CHECKING

from masthead_scorer.settings import ScorerSettings
from masthead_shared.models.settings import RuntimeSettings
from masthead_shared.service import ServiceDefinition
from masthead_shared.stage import Stage

if TYPE_CHECKING:
    from masthead_shared.runners.direct import DirectRunner


def _create_stage(settings: ScorerSettings, runtime: RuntimeSettings) -> Stage:
    from masthead_scorer.stage import Scorer

    return Scorer(settings)


def _create_servicer(runner: DirectRunner) -> object:
    from masthead_scorer.servicer import ScorerServicer

    return ScorerServicer(runner)


SERVICE = ServiceDefinition("scorer", ScorerSettings, _create_stage, _create_servicer)
