import select
import signal
import socket
import time
import traceback

import numpy as np
import psutil
import pytest

from masthead_loadtest.local_cluster.process import find_free_port
from masthead_loadtest.polling import wait_until
from masthead_shared.errors import MastheadError
from masthead_shared.v1.header_pb2 import GAP_CAUSE_OUTAGE, GAP_CAUSE_SHED
from tests.support.clips import ORANGE, WATER, render_frame


def test_rtsp_and_rtmp_recover_from_an_absent_killed_or_suspended_server(
    create_media_server, start_camera, start_reader
):
    server = create_media_server()
    started_s = time.monotonic()
    readers = [start_reader(server.get_url(scheme), live_timeout_s=1.5) for scheme in ("rtsp", "rtmp")]

    def assert_outage_is_reported_and_ends(restore_server):
        for reader in readers:
            wait_until(lambda: len({gap.end_s for gap in reader.items[-2:] if gap in reader.gaps}) == 2, 60)  # noqa: B023
            first, second = reader.gaps[-2:]
            assert (second.cause, second.start_s) == (GAP_CAUSE_OUTAGE, first.start_s)
        restore_server()
        for reader in readers:
            reader.wait_for_frames()

    camera = start_camera(server.get_url("rtsp"))
    assert_outage_is_reported_and_ends(server.launch)
    assert {connection.laddr.ip for connection in server.process.net_connections()} == {"127.0.0.1"}

    camera.size = 320, 192
    server.stop(signal.SIGKILL)
    assert_outage_is_reported_and_ends(server.launch)
    server.send_signal(signal.SIGSTOP)
    time.sleep(1.6)
    assert_outage_is_reported_and_ends(lambda: server.send_signal(signal.SIGCONT))

    for reader in readers:
        last = reader.frames[-1]
        assert last.time_s == pytest.approx(time.monotonic() - started_s, abs=2)
        assert reader.source.start_utc_s + last.time_s == pytest.approx(time.time(), abs=2)
        assert last.decoded.width == 320
        assert last.to_buffer().rgb.shape == (96, 160, 3)
        assert reader.gaps[0].start_s == 0
        assert len({gap.start_s for gap in reader.gaps}) >= 3
        reader.assert_time_is_covered()


def test_udp_joins_between_intra_frames_and_recovers_from_a_sender_restart(start_camera, start_reader):
    url = f"udp://127.0.0.1:{(port := find_free_port())}"
    sender_url = f"{url}?pkt_size=1316&localaddr=127.0.0.1"
    camera = start_camera(sender_url, intra_interval_frames=30)
    wait_until(lambda: camera.sent_frame_count > 3, 60)
    reader = start_reader(url)
    reader.wait_for_frames()
    first = reader.frames[0]
    assert np.abs(first.to_buffer().rgb[60:].mean(axis=(0, 1)) - WATER).max() < 8
    assert np.abs(first.to_buffer().rgb[26] - np.array(ORANGE)).sum(axis=1).min() < 40
    bound = [
        connection.laddr.ip
        for connection in psutil.Process().net_connections("udp")
        if connection.laddr.port == port
    ]
    assert bound == ["127.0.0.1"]

    camera.close()
    before = reader.frames[-1]
    start_camera(sender_url, lambda index: render_frame(index, 320, 192))
    wait_until(lambda: reader.frames[-1].decoded.width == 320, 60)
    reader.wait_for_frames()
    assert 0 < reader.frames[-1].time_s - before.time_s < 10
    reader.assert_time_is_covered()


def test_queue_overflow_drops_the_oldest_packets_and_reports_a_gap(
    create_media_server, start_camera, start_reader
):
    server = create_media_server()
    server.launch()
    camera, reader = (
        start_camera(server.get_url("rtsp")),
        start_reader(server.get_url("rtsp"), live_max_backlog_s=0.5),
    )
    reader.wait_for_frames()
    reader.enabled.clear()
    sent_count = camera.sent_frame_count
    wait_until(lambda: camera.sent_frame_count > sent_count + 30, 60)
    reader.enabled.set()
    reader.wait_for_frames()
    assert sum(gap.end_s - gap.start_s for gap in reader.gaps if gap.cause == GAP_CAUSE_SHED) > 1
    reader.assert_time_is_covered()


def test_wrong_password_and_oversized_frame_raise_redacted_errors(
    create_media_server, start_camera, start_reader
):
    server = create_media_server(login="pilot:right")
    server.launch()
    start_camera(server.get_url("rtsp"), lambda index: render_frame(index, 640, 384))
    wrong, right = (
        server.get_url("rtsp").replace("//", f"//pilot:{password}@") for password in ("5ecret", "right")
    )
    for reader, expected_message in [
        (start_reader(wrong), "refused the login. Check the user name and password"),
        (start_reader(right, max_frame_megapixels=0.1), "640x384 is over the limit"),
    ]:
        reader.wait_for_end()
        assert isinstance(reader.error, MastheadError)
        assert expected_message in str(reader.error)
        assert "pilot:" not in "".join(traceback.format_exception(reader.error))


@pytest.mark.parametrize("scheme", ["rtsp", "rtsps", "tcp", "http"])
def test_an_rtsp_redirect_reaches_no_other_server(start_reader, scheme):
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_server(("127.0.0.1", 0)) as other:
        server.settimeout(20)
        start_reader(f"rtsp://127.0.0.1:{server.getsockname()[1]}/a", live_timeout_s=2)
        location = f"{scheme}://127.0.0.1:{other.getsockname()[1]}/b"
        for _ in range(2):  # The client reconnects only after it has handled the first redirect.
            with server.accept()[0] as client:
                client.recv(4096)
                client.sendall(f"RTSP/1.0 302 Moved\r\nCSeq: 1\r\nLocation: {location}\r\n\r\n".encode())
        assert select.select([other], [], [], 0)[0] == []


def test_tls_needs_a_trusted_certificate(create_media_server, start_camera, start_reader, certificate):
    ports = {"rtsps": find_free_port(), "rtmps": find_free_port()}
    config = {f"{scheme}Address": f"127.0.0.1:{port}" for scheme, port in ports.items()}
    for kind in "rtsp", "rtmp":
        config[f"{kind}Encryption"] = "optional"
        config |= {f"{kind}ServerKey": str(certificate.key_file), f"{kind}ServerCert": str(certificate.file)}
    server = create_media_server(config_overrides=config)
    server.launch()
    start_camera(server.get_url("rtsp"))
    urls = [f"{scheme}://127.0.0.1:{port}/live/drone" for scheme, port in ports.items()]
    for trusting_reader in [start_reader(url, live_ca_file=certificate.file) for url in urls]:
        trusting_reader.wait_for_frames()
    for default_reader in [start_reader(url) for url in urls]:
        default_reader.wait_for_gaps(3)
        assert not default_reader.frames
