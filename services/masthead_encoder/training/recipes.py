"""The training settings and data of the bundled VAEs."""

from masthead_encoder.training.settings import VaeTrainingSettings

_CREDIT = "SeaDronesSee (Varga, Kiefer, Messmer, Zell; CC0)"
FRAME_STEPS = {"high": 1, "low": 1, "oblique": 4, "swimmers": 3}
"""The frame stride for each subset of the data set."""
SIMULATED_SEEDS = range(9000, 9200)
"""Seeds of simulated rough water without objects, because the real data has no whitecaps."""
RECIPES = {
    "compact": VaeTrainingSettings(
        steps=14_000,
        data=(
            f"{_CREDIT}: the water of {', '.join(FRAME_STEPS)} and unlabelled, without the objects",
            f"{len(SIMULATED_SEEDS)} simulated pictures of empty water",
        ),
        licence="AGPL-3.0-only",
    ),
    "paper": VaeTrainingSettings(
        architecture="paper",
        steps=5000,
        max_tiles=60_000,
        data=(f"{_CREDIT}, without labels: high",),
        licence="AGPL-3.0-only",
    ),
}
