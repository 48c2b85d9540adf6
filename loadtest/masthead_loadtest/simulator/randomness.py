"""Independent random generators, so that changing one part of a scenario does not affect the others."""

import zlib
from collections.abc import Sequence

import numpy as np


def create_rng(seed: int, purpose: str, index: int = 0) -> np.random.Generator:
    """`purpose` is part of the seed: changing a caller's string changes the simulated pixels."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), index])


def choose_item[Item](rng: np.random.Generator, items: Sequence[Item]) -> Item:
    return items[int(rng.integers(len(items)))]


def sample_direction(rng: np.random.Generator) -> complex:
    """Return a unit vector with a uniformly distributed angle."""
    return complex(np.exp(2j * np.pi * rng.random()))
