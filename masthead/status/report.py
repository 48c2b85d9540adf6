"""The result of `masthead status`. The field names are the keys of its JSON output."""

from dataclasses import dataclass, field


@dataclass
class Problem:
    subjects: list[str]
    """The affected services or streams."""
    cause: str
    remedy: str


@dataclass
class ServiceHealth:
    """None means unavailable or not applicable."""

    ready: int | None = None
    wanted: int | None = None
    fewest: int | None = None
    most: int | None = None
    """`fewest` and `most` are the autoscaler's replica limits."""
    restarts: int | None = None
    lag_segments: int | None = None


@dataclass(frozen=True)
class StreamHealth:
    name: str
    state: str
    frames_analysed: int
    behind_s: float
    """The stream time that has been read but not yet published as tracks."""
    shed_share: float
    """The fraction of recent frames that were shed."""


@dataclass
class StatusReport:
    format_version: int = 1
    release: str | None = None
    cluster: str | None = None
    services: dict[str, ServiceHealth] = field(default_factory=dict)
    streams: list[StreamHealth] | None = None
    notes: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def get_service(self, name: str) -> ServiceHealth:
        return self.services.setdefault(name, ServiceHealth())

    def add_problem(self, subject: str, cause: str, resolution: str) -> None:
        """Subjects with the same `cause` are merged into one problem."""
        existing = next((problem for problem in self.problems if problem.cause == cause), None)
        if existing is None:
            self.problems.append(Problem([subject], cause, resolution))
        elif subject not in existing.subjects:
            existing.subjects.append(subject)

    def format_service_rows(self) -> list[list[str]]:
        rows = [["SERVICE", "READY", "AUTOSCALED", "RESTARTS", "LAG"]]
        for name, health in self.services.items():
            ready = "-" if health.wanted is None else f"{health.ready}/{health.wanted}"
            limits = "-" if health.most is None else f"{health.fewest}-{health.most}"
            counts = (
                "-" if count is None else str(count) for count in (health.restarts, health.lag_segments)
            )
            rows.append([name, ready, limits, *counts])
        return rows

    def format_stream_rows(self) -> list[list[str]]:
        rows = [
            [
                stream.name,
                str(stream.frames_analysed),
                f"{stream.behind_s:.1f} s",
                f"{stream.shed_share:.0%}",
                stream.state,
            ]
            for stream in self.streams or ()
        ]
        return [["STREAM", "FRAMES", "BEHIND", "SHED", "STATE"], *rows]
