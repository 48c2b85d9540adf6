"""The fuser's service definition."""

from masthead_fuser.settings import FuserSettings
from masthead_shared.models.settings import RuntimeSettings
from masthead_shared.service import ClusterComponents, ServiceContext, ServiceDefinition
from masthead_shared.stage import Stage


def _create_stage(settings: FuserSettings, runtime: RuntimeSettings) -> Stage:
    from masthead_fuser.stage import Fuser

    return Fuser(settings, runtime)


def _create_components(settings: FuserSettings, context: ServiceContext) -> ClusterComponents:
    from masthead_fuser.servicer import FuserServicer

    return ClusterComponents(FuserServicer(context.cluster))


SERVICE = ServiceDefinition("fuser", FuserSettings, _create_stage, create_components=_create_components)
