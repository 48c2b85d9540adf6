"""The definition of the evaluation service."""

from masthead_evaluation.settings import EvaluationSettings
from masthead_shared.service import ClusterComponents, ServiceContext, ServiceDefinition


def _create_components(settings: EvaluationSettings, context: ServiceContext) -> ClusterComponents:
    from masthead_evaluation.servicer import EvaluationServicer

    return ClusterComponents(EvaluationServicer(context.cluster, context.runner.compute_limiter, settings))


SERVICE = ServiceDefinition("evaluation", EvaluationSettings, create_components=_create_components)
