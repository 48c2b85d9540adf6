import json

import pytest

from masthead.settings import load_settings
from masthead_loadtest.simulator.recording import read_scenario
from masthead_shared.documents import MAX_DEPTH, read_json
from masthead_shared.errors import MastheadError
from masthead_shared.geolocation.zones import read_zones


def read_settings(path):
    return load_settings(config=path)


INVALID_JSON = {
    "unclosed arrays": ("[" * 500_000, "nested over 32 levels"),
    "nested objects": ('{"a":' * 200 + "1" + "}" * 200, "nested over 32 levels"),
    "long integer": ('{"seed":' + "9" * 5000 + "}", "is not JSON"),
}
INVALID_TOML = {
    "unclosed arrays": ("a = " + "[" * 100_000, "nested over 32 levels"),
    "nested tables": ("a = " + "{a = " * 100 + "1" + "}" * 100, "nested over 32 levels"),
    "dotted key": ("a" + ".a" * 50_000 + " = 1", "nested over 32 levels"),
    "quoted key": ("[a" + ' . "\\""' * 900 + "]", "nested over 32 levels"),
    "long integer": ("a = " + "9" * 5000, "is not TOML"),
}
CASES = [(read_settings, INVALID_TOML), (read_scenario, INVALID_JSON), (read_zones, INVALID_JSON)]


@pytest.mark.parametrize(
    ("read_file", "text", "expected_message"),
    [
        pytest.param(read_file, *case, id=f"{read_file.__name__}-{name}")
        for read_file, cases in CASES
        for name, case in cases.items()
    ],
)
def test_deep_file_is_rejected_in_one_line(tmp_path, read_file, text, expected_message):
    (path := tmp_path / "document").write_text(text)
    with pytest.raises(MastheadError, match=rf"^\S+document: .*{expected_message}.{{,300}}$"):
        read_file(path)


@pytest.mark.parametrize("read_file", [read_settings, read_scenario, read_zones])
def test_huge_file_is_rejected_without_being_read(tmp_path, read_file):
    with (path := tmp_path / "document").open("wb") as file:
        file.truncate(100 * 10**9)  # sparse
    with pytest.raises(MastheadError, match=r"exceeds [\d.]+ MB"):
        read_file(path)


def test_file_at_both_limits_is_read(tmp_path):
    text = "[" * MAX_DEPTH + "]" * MAX_DEPTH
    (path := tmp_path / "document").write_text(text)
    assert read_json(path, max_bytes=len(text), resolution="") == json.loads(text)


def test_deep_environment_variable_is_rejected(monkeypatch):
    monkeypatch.setenv("MASTHEAD_SOURCES__ALLOWED_HOSTS", "[" * 100_000)
    with pytest.raises(MastheadError, match="environment"):
        load_settings()
