"""The tiler's service definition."""

from typing import TYPE_CHECKING

from masthead_shared.models.settings import RuntimeSettings
from masthead_shared.service import ServiceDefinition
from masthead_shared.stage import Stage
from masthead_tiler.settings import TilerSettings

if TYPE_CHECKING:
    from masthead_shared.runners.direct import DirectRunner


def _create_stage(settings: TilerSettings, runtime: RuntimeSettings) -> Stage:
    from masthead_tiler.stage import Tiler

    return Tiler(settings)


def _create_servicer(runner: DirectRunner) -> object:
    from masthead_tiler.servicer import TilerServicer

    return TilerServicer(runner)


SERVICE = ServiceDefinition("tiler", TilerSettings, _create_stage, _create_servicer)
