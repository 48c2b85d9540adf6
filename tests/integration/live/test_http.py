import base64
import errno
import gc
import ssl
import tempfile
import time

import cv2
import pytest

from masthead_ingest.settings import IngestSettings
from masthead_ingest.sources.factory import iterate_frames, open_source
from masthead_loadtest.polling import wait_until
from masthead_shared.errors import MastheadError
from masthead_shared.v1.header_pb2 import GAP_CAUSE_SHED, End
from tests.support.certificates import create_certificate_chain
from tests.support.clips import render_frame, write_video


@pytest.fixture(scope="module")
def mpegts_bytes(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("clip") / "clip.ts", 30).read_bytes()


def serve_file(start_http_server, content, length=None):
    return start_http_server(
        lambda request: request.reply(content, Content_Length=length or len(content), ETag='"1"')
    )


def test_static_file_is_a_recording_and_its_download_is_deleted(start_http_server, tmp_path, monkeypatch):
    video = write_video(tmp_path / "index-last.mp4")
    (temp_directory := tmp_path / "temp_directory").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temp_directory))
    server = serve_file(start_http_server, video.read_bytes())
    sources = [open_source(location, IngestSettings()) for location in (f"{server.url}/a?key=5ecret", video)]
    fetched, local = (
        [(frame.time_s, frame.get_luma(1).tobytes()) for frame in iterate_frames(source)]
        for source in sources
    )
    assert fetched == local
    assert len(server.paths) == 1
    assert [path.name for path in temp_directory.glob("*/*")] == [
        f"http-127.0.0.1-{server.server_port}.video"
    ]
    del sources
    gc.collect()
    assert not list(temp_directory.iterdir())


@pytest.mark.parametrize(
    ("length", "expected_message"),
    [(10**12, "over the limit of 20000 MB"), (99, "is incomplete"), (5, "is not a video")],
)
def test_unusable_download_raises_a_redacted_error(start_http_server, length, expected_message):
    server = serve_file(start_http_server, b"hello", length)
    with pytest.raises(MastheadError, match=rf"^{server.url}/\*\*\*: .*{expected_message}"):
        open_source(f"{server.url}/5ecret", IngestSettings())


def test_full_disk_raises_an_error_and_leaves_no_file(start_http_server, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def fill_disk():
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(MastheadError, match=r"No space left on device\. Free disk space"):
        open_source(
            f"{serve_file(start_http_server, b'hello').url}/a", IngestSettings(), check_cancelled=fill_disk
        )
    assert not list(tmp_path.iterdir())


def test_cancelled_download_leaves_no_file(start_http_server, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def send_endless_body(request):
        request.reply(b"start", Content_Length=10**9, ETag="1")
        while True:
            request.wfile.write(b"more")

    def raise_removed():
        raise MastheadError("the stream was removed")

    with pytest.raises(MastheadError, match="was removed"):
        open_source(start_http_server(send_endless_body).url, IngestSettings(), check_cancelled=raise_removed)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("declares_length", [True, False])
def test_finite_stream_ends_without_repeating(start_http_server, start_reader, mpegts_bytes, declares_length):
    headers = {"Content_Length": len(mpegts_bytes)} if declares_length else {}
    reader = start_reader(
        start_http_server(lambda request: request.reply(mpegts_bytes, **headers)).url,
        live_outage_after_s=20,
    )
    reader.wait_for_end()
    assert (len(reader.frames), reader.gaps, reader.items[-1]) == (30, [], End())


@pytest.mark.parametrize("name", ["a.flv", "a.mkv", "a.mp4", "a.h264", "a.hevc"])
def test_each_container_that_can_be_streamed_is_read(start_http_server, start_reader, tmp_path, name):
    options = {"movflags": "frag_keyframe+empty_moov"} if name == "a.mp4" else {}
    codec = "libx265" if name == "a.hevc" else "libx264"
    content = write_video(tmp_path / name, 20, codec=codec, container_options=options).read_bytes()
    reader = start_reader(
        start_http_server(lambda request: request.reply(content)).url, live_outage_after_s=20
    )
    reader.wait_for_end()
    assert (reader.error, len(reader.frames)) == (None, 20)


def test_stream_continues_after_reconnecting_to_different_video(
    start_http_server, start_reader, mpegts_bytes, tmp_path
):
    other = write_video(
        tmp_path / "other.ts", [render_frame(index, 320, 192) for index in range(45)]
    ).read_bytes()
    server = start_http_server(
        lambda request: request.reply(mpegts_bytes if len(server.paths) == 1 else other)
    )
    reader = start_reader(server.url)
    reader.wait_for_end()
    assert [reader.frames[index].decoded.width for index in (0, -1)] == [160, 320]
    assert reader.gaps
    reader.assert_time_is_covered()


def test_authenticated_mjpeg_is_timed_by_receive_time_over_one_connection(start_http_server, start_reader):
    def handle_request(request):
        if request.headers["Authorization"] != f"Basic {base64.b64encode(b'pilot:p/ss').decode()}":
            return request.reply(status=401, WWW_Authenticate='Basic realm="camera"')
        request.reply(Content_Type="multipart/x-mixed-replace; boundary=next")
        jpeg = cv2.imencode(".jpg", render_frame(0))[1].tobytes()
        while True:
            part = b"--next\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n"
            request.wfile.write(part % (len(jpeg), jpeg))
            time.sleep(0.1)

    server = start_http_server(handle_request)
    reader = start_reader(server.url.replace("//", "//pilot:p%2Fss@") + "/video")
    wait_until(lambda: len(reader.frames) > 25 or reader.error, 60)
    assert reader.frames[25].time_s - reader.frames[15].time_s > 0.6  # FFmpeg's timestamps give 0.4.
    assert server.paths == ["/video", "/video"]


def test_redirect_is_followed_only_if_allowed_and_without_credentials(
    start_http_server, start_reader, mpegts_bytes
):
    authorization_headers = []
    other_server = start_http_server(
        lambda request: (
            authorization_headers.append(request.headers["Authorization"]),
            request.reply(mpegts_bytes),
        )
    )
    url = start_http_server(lambda request: request.reply(status=302, Location=other_server.url)).url.replace(
        "//", "//a:b@"
    )
    strict_reader = start_reader(url, follow_redirects=False)
    strict_reader.wait_for_end()
    assert "redirects, and that is not followed" in str(strict_reader.error)
    assert not other_server.paths
    start_reader(url).wait_for_frames()
    assert set(authorization_headers) == {None}


@pytest.mark.parametrize("kind", ["playlist", "script", "redirect"])
def test_nothing_that_a_server_sends_opens_a_file_or_another_host(
    start_http_server, start_reader, mpegts_bytes, tmp_path, kind
):
    local = write_video(tmp_path / "local.ts", 5)
    other_server = start_http_server(lambda request: request.reply(mpegts_bytes))
    entries = "".join(f"#EXTINF:1,\n{target}\n" for target in (f"{other_server.url}/a.ts", local.as_uri()))
    replies = {
        "playlist": {"body": f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n{entries}#EXT-X-ENDLIST\n".encode()},
        "script": {"body": f"ffconcat version 1.0\nfile {local}\n".encode()},
        "redirect": {"status": 302, "Location": local.as_uri()},
    }
    reader = start_reader(
        start_http_server(lambda request: request.reply(**replies[kind])).url + "/index.m3u8"
    )
    reader.wait_for_end()
    assert isinstance(reader.error, MastheadError)
    assert not reader.frames
    assert not other_server.paths


def test_live_stream_drops_and_counts_unrequested_packets(start_http_server, tmp_path):
    codec_options = {"g": "30", "bf": "0", "sc_threshold": "0"}
    clip = write_video(tmp_path / "a.ts", 91, codec_options=codec_options)
    server = start_http_server(lambda request: request.reply(clip.read_bytes()))
    source = open_source(server.url, IngestSettings(live_max_backlog_s=60))
    frames, shed_count = [], 0
    for item in source.read():
        if hasattr(item, "index"):
            frames.append(item.index)
            assert item.index == shed_count + len(frames) - 1 == round(item.time_s * 30)
            source.demand.stale_until_s, source.demand.from_s = item.time_s, item.time_s + 0.99
            if item.index >= 60:
                break
        else:
            assert item.cause == GAP_CAUSE_SHED
            shed_count += item.frames
    assert len(frames) < 30


def test_shed_frames_of_an_open_gop_stream_keep_later_indices_exact(start_http_server, tmp_path):
    options = {"g": "30", "x264-params": "bframes=3:b-adapt=0:scenecut=0:open-gop=1"}
    content = write_video(tmp_path / "a.ts", 100, codec_options=options).read_bytes()
    settings = IngestSettings(live_max_backlog_s=60, live_outage_after_s=20)
    source = open_source(start_http_server(lambda request: request.reply(content)).url, settings)
    indices = []
    for frame in iterate_frames(source):
        indices.append(frame.index)
        assert frame.index == round(frame.time_s * 30)
        source.demand.stale_until_s, source.demand.from_s = frame.time_s, frame.time_s + 5
        if frame.index >= 60:
            break
    assert len(indices) < 60


def test_https_accepts_a_default_openssl_ca_and_verifies_the_host_name(
    start_http_server, start_reader, mpegts_bytes, tmp_path
):
    chain = create_certificate_chain(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(chain.server_file)
    url = start_http_server(lambda request: request.reply(mpegts_bytes), context).url
    start_reader(url, live_ca_file=chain.ca_file).wait_for_frames()

    for reader in (
        start_reader(url),
        start_reader(url.replace("127.0.0.1", "localhost"), live_ca_file=chain.ca_file),
    ):
        reader.wait_for_end()
        assert "certificate is not trusted" in str(reader.error)
        assert not reader.frames
