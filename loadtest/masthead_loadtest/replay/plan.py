"""The schedule of a load test: the stream count and the objective of each step."""

from pydantic import BaseModel

from masthead_loadtest.replay.shapes import Shape

SHEDDING_P95_MS = 3000.0


class Objective(BaseModel):
    p95_ms: float = 250
    max_shed_percent: float = 0


OVERLOAD_OBJECTIVE = Objective(p95_ms=SHEDDING_P95_MS, max_shed_percent=100)


class Step(BaseModel):
    streams: int
    objective: Objective


class Plan(BaseModel):
    shape: Shape
    steps: list[Step]
    settle_s: float
    """Settling time at the start of each step, which is not evaluated."""
    duration_s: float
    """Evaluated duration of each step, after `settle_s`."""

    @property
    def total_duration_s(self) -> float:
        return len(self.steps) * (self.settle_s + self.duration_s)


def create_plan(
    shape: Shape,
    min_stream_count: int,
    max_stream_count: int,
    objective: Objective,
    settle_s: float,
    duration_s: float,
    ramp_step_count: int = 8,
) -> Plan:
    """A burst may shed frames at its peak, and must meet `objective` again afterwards."""
    steps = [Step(streams=max_stream_count, objective=objective)]
    if shape == "ramp":
        increment = (max_stream_count - min_stream_count) / (ramp_step_count - 1)
        counts = sorted({min_stream_count + round(index * increment) for index in range(ramp_step_count)})
        steps = [Step(streams=count, objective=objective) for count in counts]
    elif shape == "burst":
        peak_objective = OVERLOAD_OBJECTIVE.model_copy(
            update={"p95_ms": max(objective.p95_ms, SHEDDING_P95_MS)}
        )
        baseline_step = Step(streams=min_stream_count, objective=objective)
        steps = [baseline_step, Step(streams=max_stream_count, objective=peak_objective), baseline_step]
    return Plan(shape=shape, steps=steps, settle_s=settle_s, duration_s=duration_s)
