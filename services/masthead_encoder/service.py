"""The encoder's service definition."""

from typing import TYPE_CHECKING

from masthead_encoder.settings import EncoderSettings
from masthead_shared.models.settings import RuntimeSettings
from masthead_shared.service import ServiceDefinition
from masthead_shared.stage import Stage

if TYPE_CHECKING:
    from masthead_shared.runners.direct import DirectRunner


def _create_stage(settings: EncoderSettings, runtime: RuntimeSettings) -> Stage:
    from masthead_encoder.stage import Encoder

    return Encoder(settings, runtime)


def _create_servicer(runner: DirectRunner) -> object:
    from masthead_encoder.servicer import EncoderServicer

    return EncoderServicer(runner)


SERVICE = ServiceDefinition("encoder", EncoderSettings, _create_stage, _create_servicer)
