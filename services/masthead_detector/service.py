"""The detector's service definition."""

from typing import TYPE_CHECKING

from masthead_detector.settings import DetectorSettings
from masthead_shared.models.settings import RuntimeSettings
from masthead_shared.service import ServiceDefinition
from masthead_shared.stage import Stage

if TYPE_CHECKING:
    from masthead_shared.runners.direct import DirectRunner


def _create_stage(settings: DetectorSettings, runtime: RuntimeSettings) -> Stage:
    from masthead_detector.stage import Detector

    return Detector(settings, runtime)


def _create_servicer(runner: DirectRunner) -> object:
    from masthead_detector.servicer import DetectorServicer

    return DetectorServicer(runner)


SERVICE = ServiceDefinition("detector", DetectorSettings, _create_stage, _create_servicer)
