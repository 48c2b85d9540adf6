"""A short simulated flight for tests that run the whole pipeline."""

from functools import cache

import numpy as np

from masthead_loadtest.simulator.flight import Flight
from masthead_loadtest.simulator.scenario import Scenario, Target


@cache
def get_short_flight() -> tuple[Flight, list[np.ndarray]]:
    """Return a 3 s flight over a swimmer and a float, and its rendered images."""
    targets = (
        Target(kind="swimmer", variant="life-jacket", east_m=-5, north_m=2),
        Target(kind="float", east_m=6, north_m=-3),
    )
    flight = Flight(Scenario(seed=1, width=640, height=360, duration_s=3, camera="hover", targets=targets))
    return flight, [flight.picture(index) for index in range(len(flight))]


def create_looping_image_source():
    """Return a function from index to image that loops every third frame forward, then backward."""
    images = get_short_flight()[1][::3]
    cycle = [*images, *reversed(images)]
    return lambda index: cycle[index % len(cycle)]
