import logging
import traceback
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from masthead.terminal import sanitize_text
from masthead.workflows.stream_names import derive_stream_names
from masthead_ingest.sources.network.stream_url import StreamUrl
from masthead_shared.errors import MastheadError
from masthead_shared.observability.logs import JsonFormatter
from masthead_shared.security.urls import redact_location, redact_urls

SECRET_MARKER = "QZX"
URL_TEMPLATES = [
    "{scheme}://pilot:{secret}@camera:554/live",
    "{scheme}://{secret}@camera",
    "{scheme}://camera/app/{secret}",
    "{scheme}://camera:8554/live?token={secret}",
    "{scheme}://[::1]?{secret}",
    "{scheme}://camera/user=admin&password={secret}&channel=1",
    "{scheme}:/pilot:{secret}@camera/live",
]


def build_url_strategy(characters):
    secrets = st.lists(st.sampled_from([SECRET_MARKER, "123", *characters]), min_size=1, max_size=6).map(
        "".join
    )
    schemes = st.sampled_from(["rtsp", "RTSP", "rtsps", "rtmp", "http", "https", "udp", "srt"])
    return st.builds(str.format, st.sampled_from(URL_TEMPLATES), scheme=schemes, secret=secrets)


@settings(max_examples=600)
@given(build_url_strategy([*"@/?#:%[]\\'\" \n&=.,)é", "://", "%40"]))
def test_secrets_are_redacted_for_any_characters(url):
    outputs = [redact_location(url), *derive_stream_names([url])]
    try:
        address = StreamUrl(url)
        outputs += [str(address), address.name, address.host]
    except MastheadError as error:
        outputs += traceback.format_exception(error)
    assert SECRET_MARKER not in "".join(outputs).upper()
    assert redact_location(redact_location(url)) == redact_location(url)


@settings(max_examples=300)
@given(
    build_url_strategy([*"@/?#:%[]'\"&=.,)", "://"]),
    st.sampled_from(["Error opening '{}'.", "{}: failed", "({})"]),
)
def test_url_inside_a_message_is_redacted_in_logs_and_terminal_output(url, message_template):
    for text in message_template.format(url), message_template.format(Path(url)):
        logged = JsonFormatter([]).format(logging.makeLogRecord({"msg": text}))
        assert SECRET_MARKER not in logged + sanitize_text(text)


def test_redaction_preserves_public_parts():
    assert redact_location("rtmp://a:b@10.0.0.5:1935/live/key") == "rtmp://10.0.0.5:1935/***"
    assert redact_urls("udp://239.0.0.1:5000: silent, see /a/b.") == "udp://239.0.0.1:5000: silent, see /a/b."
    assert redact_location("/card/me@sea/a:b.mp4") == "/card/me@sea/a:b.mp4"
    assert redact_location("pilot:5ecret@camera/live") == "***"
    assert derive_stream_names(["rtsp://10.0.0.5/a", "rtsp://10.0.0.5/b"]) == [
        "rtsp-10.0.0.5",
        "rtsp-10.0.0.5-2",
    ]


@pytest.mark.parametrize(
    ("url", "expected_message"),
    [
        ("file:///video.mp4", "unsupported scheme"),
        ("srt://camera:9000", "unsupported scheme"),
        ("rtsp://pilot:a/b@camera/live", "Percent-encode"),
        ("rtmp://camera/live key=1", "Percent-encode"),
        ("rtsp://camera:99999/live", "invalid host or port"),
        ("udp://camera", "invalid host or port"),
        ("udp://camera:5000?localport=22", "unsupported option"),
        (f"rtsp://pilot:{'a' * 200}@camera", "too long"),
    ],
)
def test_ambiguous_or_unsupported_url_is_rejected(url, expected_message):
    with pytest.raises(MastheadError, match=expected_message):
        StreamUrl(url)
