import pytest

from masthead.settings import Settings, load_settings
from masthead_shared.errors import MastheadError
from tools.generate_settings_reference import REFERENCE_FILE, generate_reference


@pytest.fixture
def config(tmp_path):
    def write_file(text):
        (tmp_path / "masthead.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
        return tmp_path / "masthead.toml"

    return write_file


def test_each_layer_overrides_the_one_before(config, monkeypatch):
    def load_interval_s(*layers):
        return load_settings(*layers).ingest.keyframe_interval_s

    file = config("[ingest]\nkeyframe_interval_s = 0.3\nfps = 7\n")
    assert (load_interval_s(), load_interval_s("paper"), load_interval_s("paper", file)) == (0.2, 0, 0.3)
    monkeypatch.setenv("MASTHEAD_INGEST__KEYFRAME_INTERVAL_S", "0.4")
    assert load_interval_s("paper", file) == 0.4
    settings = load_settings("paper", file, {"ingest": {"keyframe_interval_s": 0.5}})
    assert (settings.ingest.keyframe_interval_s, settings.ingest.fps) == (0.5, 7)
    assert settings.tiler == load_settings("paper").tiler != Settings().tiler


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[ingest]\nfsp = 2", "ingest.fsp in .* Did you mean ingest.fps"),
        ("[injest]\nfps = 2", "Did you mean ingest.fps"),
        ("[injest]", "Did you mean ingest"),
        ("fps = 2", "outside any section"),
        ("[ingest]\nfps = -1", "ingest.fps in .*masthead.toml: .* greater than"),
        ("[ingest]\nfps = nan", "ingest.fps in"),
        ("[ingest]\nfps = 2,5", "not TOML.*line 2"),
    ],
)
def test_config_file_error_is_one_line_with_the_setting_name(config, text, message):
    with pytest.raises(MastheadError, match=message) as error:
        load_settings(config=config(text))
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("name", ["MASTHEAD_INGEST__FSP", "MASTHEAD_INJEST__FPS", "MASTHEAD_INGEST_FPS"])
def test_misspelled_variable_is_rejected(monkeypatch, name):
    monkeypatch.setenv(name, "2")
    with pytest.raises(MastheadError, match=f"{name} .* Did you mean MASTHEAD_INGEST__FPS"):
        load_settings()


def test_other_variables_with_the_prefix_are_not_settings(monkeypatch):
    monkeypatch.setenv("MASTHEAD_DATA", "/data")
    monkeypatch.setenv("MASTHEAD_INGEST_SERVICE_PORT", "50051")
    assert load_settings() == Settings()


def test_settings_reference_is_current():
    assert REFERENCE_FILE.read_text(encoding="utf-8") == generate_reference(), (
        "run tools/generate_settings_reference.py"
    )
