import json
import logging
import subprocess
import sys

import pytest

from masthead.settings import load_settings
from masthead_shared.errors import MastheadError
from masthead_shared.observability.logs import JsonFormatter


def test_log_line_is_one_json_object_without_secrets():
    try:
        raise OSError('rtsp://pilot:p@ss@camera/live?token=abc failed\nwith pass"word')
    except OSError as error:
        record = logging.makeLogRecord({"msg": str(error), "exc_info": sys.exc_info(), "stream": "a\nb"})
    text = JsonFormatter(['pass"word']).format(record)
    line = json.loads(text)
    assert "\n" not in text
    assert line["message"] == "rtsp://camera/*** failed\nwith ***"
    assert line["traceback"].endswith(line["message"])
    assert line["stream"] == "a\nb"


@pytest.mark.parametrize(
    ("layer", "expected_message"),
    [
        ({"kafka": {"password": "5ecret"}}, "Set all three or none"),
        ({"redis": {"tls_ca_file": "ca.pem", "password": "5ecret"}}, "TLS is off"),
        ({"kafka": {"servers": "user:5ecret@broker:9092"}}, "kafka.servers"),
    ],
)
def test_incomplete_security_settings_are_rejected_without_showing_the_password(layer, expected_message):
    with pytest.raises(MastheadError, match=expected_message) as raised:
        load_settings(overrides=layer)
    assert "5ecret" not in str(raised.value)


def test_embedded_run_loads_no_cluster_library():
    code = "import sys, masthead.cli.main, masthead.pipeline; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"kafka", "redis", "prometheus_client"} & set(modules.split())
