import numpy as np
import pytest

from masthead_shared.errors import MastheadError
from tests.support.grpc_errors import expect_status
from tests.support.grpc_server import get_health, run_server

GRAY_IMAGE = np.full((64, 64, 3), 90, np.uint8)


def test_tls_needs_a_client_that_trusts_the_server_while_probes_stay_plain(certificate):
    files = {"tls_certificate_file": certificate.file, "tls_key_file": certificate.key_file}
    with run_server(["tiler"], token="5ecret", health_port=0, **files) as rpc:
        with rpc.create_client(token="5ecret", tls=True, tls_ca_file=certificate.file) as client:
            assert client.tile(GRAY_IMAGE).versions
        for tls in False, True:
            with rpc.create_client(token="5ecret", tls=tls) as client, expect_status("UNAVAILABLE", "TLS in"):
                client.tile(GRAY_IMAGE)
        assert get_health(rpc.health_port) == "SERVING"


def test_server_can_require_a_client_certificate(certificate):
    tls_settings = {"tls": True, "tls_ca_file": certificate.file}
    with run_server(
        ["tiler"], tls_certificate_file=certificate.with_key, tls_client_ca_file=certificate.file
    ) as rpc:
        with rpc.create_client(**tls_settings, tls_certificate_file=certificate.with_key) as client:
            assert client.tile(GRAY_IMAGE).versions
        with rpc.create_client(**tls_settings) as client, expect_status("UNAVAILABLE"):
            client.tile(GRAY_IMAGE)


def test_certificate_without_its_key_is_rejected(certificate):
    with (
        pytest.raises(MastheadError, match=r"TLS files in \[grpc\]"),
        run_server(tls_certificate_file=certificate.file),
    ):
        pass
