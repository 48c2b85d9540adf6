import re
import ssl
from contextlib import suppress

import pytest

from masthead_shared.errors import MastheadError
from masthead_shared.security.tls import load_tls_context
from tests.support.certificates import create_certificate_chain


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    return create_certificate_chain(tmp_path_factory.mktemp("chain"))


def perform_handshake(client_context, server_file, host_name):
    """Run a handshake in memory and return the server's certificate."""
    server_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server_context.load_cert_chain(server_file)
    to_client, to_server = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = client_context.wrap_bio(to_client, to_server, server_hostname=host_name)
    server = server_context.wrap_bio(to_server, to_client, server_side=True)
    for peer in [client, server] * 3:
        with suppress(ssl.SSLWantReadError):
            peer.do_handshake()
    return client.getpeercert()


def test_ca_without_key_usage_extension_is_trusted(chain):
    assert perform_handshake(load_tls_context("kafka", chain.ca_file), chain.server_file, "127.0.0.1")
    with pytest.raises(ssl.SSLCertVerificationError):  # the chain does exercise strict verification
        perform_handshake(ssl.create_default_context(cafile=chain.ca_file), chain.server_file, "127.0.0.1")


def test_wrong_host_name_is_rejected(chain):
    with pytest.raises(ssl.SSLCertVerificationError, match="Hostname mismatch"):
        perform_handshake(load_tls_context("kafka", chain.ca_file), chain.server_file, "localhost")


def test_certificate_from_another_ca_is_rejected(chain, certificate):
    for ca_file in None, certificate.file:
        with pytest.raises(ssl.SSLCertVerificationError):
            perform_handshake(load_tls_context("kafka", ca_file), chain.server_file, "127.0.0.1")


def test_load_error_names_the_section_and_the_file(chain, tmp_path):
    missing_file = tmp_path / "missing.pem"
    for files in (missing_file, chain.server_file), (chain.ca_file, missing_file):
        with pytest.raises(MastheadError, match=rf"\[redis\].*\({re.escape(str(missing_file))}\)"):
            load_tls_context("redis", *files)
