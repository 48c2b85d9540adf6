import os
import subprocess
import sys
from importlib import import_module

import pytest

from masthead_loadtest.accuracy.sections import SECTIONS


def run_accuracy(data, *arguments):
    command = [sys.executable, "-m", "masthead_loadtest.accuracy", *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=300, env=os.environ | {"MASTHEAD_DATA": str(data)}
    )


def test_section_prints_markdown_table(data):
    assert "| TUD-Campus | 0.526462 | 0.526462 |" in run_accuracy(data, "metrics").stdout


@pytest.mark.parametrize("section", SECTIONS)
def test_each_section_has_module(section):
    assert callable(import_module(f"masthead_loadtest.accuracy.{section.replace('-', '_')}").measure_section)


def test_missing_dataset_error_names_variable(tmp_path):
    result = run_accuracy(tmp_path, "metrics")
    assert result.returncode == 1
    assert "MASTHEAD_DATA" in result.stderr
