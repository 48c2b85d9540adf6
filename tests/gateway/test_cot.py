"""Sends CoT to loopback receivers and parses it with takproto, an independent implementation."""

import contextlib
import socket
import ssl
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from takproto.functions import xml2message

from masthead_gateway.feeds.cot_events import encode_marker_event
from masthead_gateway.settings import CotSettings, GatewaySettings
from masthead_gateway.state.store import GatewayState
from masthead_loadtest.polling import wait_until
from masthead_loadtest.scripted import ScriptedFlight, ScriptedTarget
from tests.support.certificates import create_certificate_chain
from tests.support.gateway_harness import MARKUP, TIMEOUT_S

SWIMMER, BOAT = ScriptedTarget(1), ScriptedTarget(2, "boat", x=200)


class CotReceiver:
    """Binds its port immediately, and refuses TCP connections until `accept` is called."""

    def __init__(self, scheme, tls_context=None):
        self.socket = socket.socket(type=socket.SOCK_DGRAM if scheme == "udp" else socket.SOCK_STREAM)
        self.socket.bind(("127.0.0.1", 0))
        self.socket.settimeout(TIMEOUT_S)
        self.settings = {
            "destination": f"{scheme}://127.0.0.1:{self.socket.getsockname()[1]}",
            "interval_s": 0.2,
        }
        self.connection, self._tls_context, self._buffer = self.socket, tls_context, b""

    def accept(self):
        if self.socket.type == socket.SOCK_STREAM:
            self.socket.listen()
            self.connection, self._buffer = self.socket.accept()[0], b""
            self.connection.settimeout(TIMEOUT_S)
            if self._tls_context:
                self.connection = self._tls_context.wrap_socket(self.connection, server_side=True)

    def receive_event(self, predicate):
        for _ in range(2000):
            while b"</event>" not in self._buffer:
                self._buffer += (received := self.connection.recv(65_536))
                assert received
            xml, _, self._buffer = self._buffer.partition(b"</event>")
            if predicate(event := xml2message(xml + b"</event>").cotEvent):
                return event
        raise AssertionError("No matching event among 2000 events.")

    def close(self):
        self.connection.close()
        self.socket.close()


def match_track(flight, target):
    return lambda event: event.uid == f"masthead.{flight.get_track_id(target)}"


def is_removal(event):
    return event.type == "t-x-d-d"


@pytest.mark.parametrize("scheme", ["tcp", "udp", "tls"])
def test_marker_has_position_radius_and_stale_time(start_gateway, certificate, scheme):
    tls_context, files = None, {}
    if scheme == "tls":
        tls_context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate.file)
        tls_context.load_cert_chain(certificate.with_key)
        tls_context.verify_mode = ssl.CERT_REQUIRED
        files = {"tls_ca_file": certificate.file, "tls_certificate_file": certificate.with_key}
    with contextlib.closing(CotReceiver(scheme, tls_context)) as receiver:
        gateway = start_gateway(cot=receiver.settings | files)
        receiver.accept()
        flight, replay = ScriptedFlight(MARKUP), ScriptedFlight(replay=True)
        gateway.publish(
            flight.create_alert(SWIMMER), flight.observe_targets(SWIMMER), replay.observe_targets(BOAT)
        )
        person, boat = (
            receiver.receive_event(match_track(flight, SWIMMER)),
            receiver.receive_event(match_track(replay, BOAT)),
        )
    assert (person.type, person.opex, person.lat, person.lon) == ("a-n-S", "o-masthead", 54.3, 7.2)
    assert person.ce >= 5
    assert person.detail.contact.callsign.endswith(f"PERSON 1 {MARKUP}")
    assert (boat.opex, boat.detail.contact.callsign.split()[0]) == ("e-masthead", "EXERCISE")
    assert boat.staleTime - boat.startTime == pytest.approx(30_000, abs=2)


def test_receiver_with_untrusted_certificate_is_rejected(start_gateway, certificate):
    tls_context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls_context.load_cert_chain(certificate.with_key)
    with contextlib.closing(CotReceiver("tls", tls_context)) as receiver:
        gateway = start_gateway(cot=receiver.settings)
        with pytest.raises(OSError, match=r"(?i)unknown.ca|reset|eof"):
            receiver.accept()
        assert wait_until(lambda: gateway.get_snapshot()["cot_fault"], TIMEOUT_S)


@pytest.fixture
def certificate_chain(tmp_path):
    return create_certificate_chain(tmp_path)


@pytest.fixture
def tls_receiver(certificate_chain):
    tls_context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls_context.load_cert_chain(certificate_chain.server_file)
    with contextlib.closing(CotReceiver("tls", tls_context)) as receiver:
        yield receiver


def test_receiver_signed_by_default_openssl_ca_is_accepted(start_gateway, certificate_chain, tls_receiver):
    gateway, flight = (
        start_gateway(cot=tls_receiver.settings | {"tls_ca_file": certificate_chain.ca_file}),
        ScriptedFlight(),
    )
    tls_receiver.accept()
    gateway.publish(flight.observe_targets(BOAT))
    assert tls_receiver.receive_event(match_track(flight, BOAT)).type == "a-u-S"


def test_receiver_with_wrong_host_name_is_rejected(start_gateway, certificate_chain, tls_receiver):
    destination = tls_receiver.settings["destination"].replace("127.0.0.1", "localhost")
    tls_receiver.socket.listen()  # so that the first error is not a refused connection
    gateway = start_gateway(cot={"destination": destination, "tls_ca_file": certificate_chain.ca_file})
    with pytest.raises(OSError, match=r"(?i)bad.certificate|reset|eof"):
        tls_receiver.accept()
    assert "Hostname mismatch" in wait_until(lambda: gateway.get_snapshot()["cot_fault"], TIMEOUT_S)


def test_ended_track_is_removed_and_person_radius_grows_until_closed(start_gateway):
    with contextlib.closing(CotReceiver("tcp")) as receiver:
        gateway, flight = start_gateway(cot=receiver.settings), ScriptedFlight()
        receiver.accept()
        gateway.publish(alert := flight.create_alert(SWIMMER), flight.observe_targets(SWIMMER, BOAT))
        receiver.receive_event(match_track(flight, BOAT))
        gateway.publish(flight.lose_targets(SWIMMER, BOAT, is_ended=True), flight.end_run())
        assert flight.get_track_id(BOAT) in receiver.receive_event(is_removal).detail.xmlDetail
        first = receiver.receive_event(match_track(flight, SWIMMER))
        later = receiver.receive_event(lambda event: event.uid == first.uid and event.ce > first.ce + 0.2)
        assert later.detail.contact.callsign == "LAST KNOWN PERSON 1 flight"
        assert later.staleTime - later.startTime == pytest.approx(3_600_000, abs=2)
        gateway.put_verdict(alert, "closed")
        receiver.receive_event(
            lambda event: is_removal(event) and f'uid="{first.uid}"' in event.detail.xmlDetail
        )


def test_stalled_receiver_blocks_nothing_and_gets_current_state_on_reconnect(start_gateway):
    with contextlib.closing(CotReceiver("tcp")) as receiver:
        gateway, flight = start_gateway(cot=receiver.settings), ScriptedFlight()
        assert "refused" in wait_until(lambda: gateway.get_snapshot()["cot_fault"], TIMEOUT_S)
        receiver.accept()
        wait_until(lambda: not gateway.get_snapshot()["cot_fault"], TIMEOUT_S)
        large_targets = [ScriptedTarget(number, "x" * 100_000) for number in range(10, 30)]
        gateway.publish(flight.observe_targets(*large_targets))  # overflows the socket buffers
        wait_until(lambda: gateway.get_snapshot()["cot_fault"], TIMEOUT_S)
        gateway.publish(
            alert := flight.create_alert(SWIMMER), flight.lose_targets(*large_targets, is_ended=True)
        )
        gateway.put_verdict(alert, "confirmed")
        receiver.connection.close()
        receiver.accept()
        receiver.receive_event(
            lambda event: match_track(flight, SWIMMER)(event) and "confirmed" in event.detail.xmlDetail
        )


@given(st.text(max_size=40), st.text(max_size=40))
def test_names_cannot_change_xml_structure(stream, label):
    state = GatewayState(GatewaySettings())
    state.apply(ScriptedFlight(stream).observe_targets(ScriptedTarget(1, label)))
    event = ElementTree.fromstring(encode_marker_event(state.get_changes()[0].tracks[0], 0, CotSettings()))
    assert [element.tag for element in event.iter()] == ["event", "point", "detail", "contact", "remarks"]
