"""Locations of stored samples, and the documentation's Python examples."""

import re
from pathlib import Path

import pytest

REPOSITORY_DIRECTORY = Path(__file__).parents[2]
SAMPLES_V1 = REPOSITORY_DIRECTORY / "tests/compatibility/samples/v1"


def list_python_examples(*, needs_cluster):
    """Return a pytest parameter for each distinct example, released or current."""
    pages = [REPOSITORY_DIRECTORY / "README.md", *sorted(REPOSITORY_DIRECTORY.glob("docs/**/*.md"))]
    identifiers = {}
    for page in *pages, SAMPLES_V1 / "examples.md":
        for index, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)):
            if ("cluster." in code) == needs_cluster:
                identifiers.setdefault(code, f"{page.stem}-{index}")
    return [pytest.param(code, id=identifier) for code, identifier in identifiers.items()]
