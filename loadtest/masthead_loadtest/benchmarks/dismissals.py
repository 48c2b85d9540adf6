"""The effect of five dismissals on the ranking of a flight's later alerts."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

import masthead
from masthead_gateway.schemas import VerdictRequest
from masthead_gateway.settings import GatewaySettings
from masthead_gateway.state.store import GatewayState
from masthead_gateway.verdicts.decisions import create_verdict
from masthead_loadtest.benchmarks import inputs
from masthead_loadtest.benchmarks.metrics import Metric
from masthead_loadtest.simulator.flight import Flight
from masthead_loadtest.simulator.scenario import VARIANTS, Kind, Scenario, Target
from masthead_shared.geometry.boxes import Box
from masthead_shared.v1.alerts_pb2 import ALERT_REASON_UNKNOWN_OBJECT, Alert
from masthead_shared.v1.console_pb2 import JournalEntry

DISMISSAL_COUNT = 5
SEEDS = (201, 202, 203)
"""The distance threshold for deprioritizing alerts was tuned on other seeds."""
NO_LABEL_SETTINGS = {"confirm_score_total": 1e9}
"""Fuser settings under which no track gets a class label, as on imagery that is new to the detector."""
GROUP_DESCRIPTIONS = {
    "similar": "later unknown objects of a dismissed kind",
    "others": "later unknown objects of other kinds",
    "swimmers": "swimmers' alerts",
}

LabeledAlert = tuple[Alert, str]
"""An alert and its true label: a simulator label, or "foam"."""


def create_debris_scenario(seed: int) -> Scenario:
    """Return a rough sea on which a buoy, a pallet or a swimmer surfaces every 1.2 s."""
    rng = np.random.default_rng(seed)
    positions_m = rng.permutation([(east, north) for east in range(-20, 21, 8) for north in range(-9, 10, 6)])
    kinds: list[Kind] = ["unknown", "float", "unknown", "float", "swimmer"]
    targets = []
    for index in range(40):
        kind, (east_m, north_m) = kinds[index % len(kinds)], positions_m[index % len(positions_m)]
        variants = {"float": "buoy", "unknown": "pallet", "swimmer": VARIANTS["swimmer"][index // 5 % 5]}
        times = {"appears_s": 1.2 * index, "sinks_s": 1.2 * index + 8}
        targets.append(Target(kind=kind, variant=variants[kind], east_m=east_m, north_m=north_m, **times))
    return Scenario(
        seed=seed,
        width=960,
        height=540,
        fps=5,
        duration_s=52,
        sea_state=0.9,
        camera="hover",
        targets=tuple(targets),
    )


def collect_labeled_alerts(scenario: Scenario, fuser_settings: dict[str, float]) -> list[LabeledAlert]:
    flight = Flight(scenario)
    messages = masthead.messages(inputs.get_simulated_video(scenario), settings={"fuser": fuser_settings})
    return [(alert, _find_true_label(alert, flight)) for alert in messages if isinstance(alert, Alert)]


def _find_true_label(alert: Alert, flight: Flight) -> str:
    box = Box.from_message(alert.point.box)
    for truth in flight.truth(alert.point.frame):
        x, y, width, height = truth.box
        if abs(box.center - complex(x + width / 2, y + height / 2)) < max(width, height, box.side):
            return truth.label
    return "foam"


def simulate_dismissals(labeled_alerts: Sequence[LabeledAlert], settings: GatewaySettings) -> Counter[str]:
    """Dismiss the first DISMISSAL_COUNT unknown objects that are not swimmers, and confirm none."""
    board, counts = GatewayState(settings), Counter[str]()
    dismissed_labels: list[str] = []
    for alert, true_label in labeled_alerts:
        board.apply(alert)
        if (
            alert.reason == ALERT_REASON_UNKNOWN_OBJECT
            and true_label != "swimmer"
            and len(dismissed_labels) < DISMISSAL_COUNT
        ):
            board.apply(JournalEntry(verdict=create_verdict(alert, VerdictRequest(decision="dismissed"), "")))
            dismissed_labels.append(true_label)
            continue
        queued_alert = next((view for view in board.get_changes()[0].alerts if view.id == alert.id), None)
        if true_label == "swimmer":
            group = "swimmers"
        elif alert.reason == ALERT_REASON_UNKNOWN_OBJECT:
            group = "similar" if true_label in dismissed_labels else "others"
        else:
            continue
        counts.update(
            {
                group: 1,
                f"{group} missing": queued_alert is None,
                f"{group} deprioritized": bool(queued_alert and queued_alert.look_alike),
            }
        )
    return counts


def benchmark_dismissals() -> Iterator[Metric]:
    """Five dismissals on each of three simulated flights over rough water, buoys, pallets and swimmers"""
    for detector, fuser_settings in ("working", {}), ("naming nothing", NO_LABEL_SETTINGS):
        flights = (collect_labeled_alerts(create_debris_scenario(seed), fuser_settings) for seed in SEEDS)
        counts = sum(
            (simulate_dismissals(labeled_alerts, GatewaySettings()) for labeled_alerts in flights),
            Counter[str](),
        )
        for group, description in GROUP_DESCRIPTIONS.items():
            if counts[group]:
                deprioritized = f"{counts[f'{group} deprioritized']} of {counts[group]}"
                yield Metric(f"Detector {detector}: {description} that were deprioritized", deprioritized)
        missing = str(counts["swimmers missing"])
        yield Metric(f"Detector {detector}: swimmers' alerts that left the queue", missing, "0")
