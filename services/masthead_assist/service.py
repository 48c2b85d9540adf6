"""The definition of the assist service."""

from typing import TYPE_CHECKING

from masthead_assist.settings import AssistSettings
from masthead_shared.models.settings import RuntimeSettings
from masthead_shared.service import ServiceDefinition
from masthead_shared.stage import Stage

if TYPE_CHECKING:
    from masthead_shared.runners.direct import DirectRunner


def _create_stage(settings: AssistSettings, runtime: RuntimeSettings) -> Stage:
    from masthead_assist.stage import Assist

    return Assist(settings)


def _create_servicer(runner: DirectRunner) -> object:
    from masthead_assist.servicer import AssistServicer

    return AssistServicer(runner)


SERVICE = ServiceDefinition("assist", AssistSettings, _create_stage, _create_servicer)
