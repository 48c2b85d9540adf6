"""Certificates in the formats that a TAK server's scripts issue."""

import socket
import ssl
import subprocess
from threading import Event, Thread
from types import SimpleNamespace

import pytest

from masthead_gateway.feeds.cot_sender import CotSender
from masthead_gateway.settings import CotSettings
from masthead_shared.errors import MastheadError

PASSWORDS = {"tls_ca_password": "ca-5ecret", "tls_key_password": "key-5ecret"}
PEM_FILES = {"tls_ca_file": "ca.pem", "tls_certificate_file": "client.pem", "tls_key_file": "client.key"}
PKCS12_FILES = {"tls_ca_file": "truststore.p12", "tls_certificate_file": "client.p12"}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """The server's certificate has only a common name, and the PKCS#12 files use legacy ciphers."""
    path = tmp_path_factory.mktemp("tak")
    new_key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256"
    legacy = "-certpbe PBE-SHA1-3DES -keypbe PBE-SHA1-3DES -macalg sha1"
    commands = [f"req -x509 {new_key} -nodes -subj /CN=ca -keyout ca.key -out ca.pem"]
    for name in "takserver", "client":
        commands += [
            f"req -new {new_key} -passout pass:key-5ecret -subj /CN={name} "
            f"-keyout {name}.key -out {name}.csr",
            f"x509 -req -in {name}.csr -CA ca.pem -CAkey ca.key -set_serial {len(name)} -out {name}.pem",
        ]
    commands += [
        f"pkcs12 -export {legacy} -nokeys -in ca.pem -passout pass:ca-5ecret -out truststore.p12",
        f"pkcs12 -export {legacy} -in client.pem -inkey client.key -certfile ca.pem "
        "-passin pass:key-5ecret -passout pass:key-5ecret -out client.p12",
    ]
    for command in commands:
        subprocess.run(["openssl", *command.split()], cwd=path, check=True, capture_output=True)
    return path


def create_sender(directory, port, files, **fields):
    paths = {name: directory / file for name, file in files.items()}
    settings = CotSettings(destination=f"tls://127.0.0.1:{port}", **paths, **PASSWORDS | fields)
    return CotSender(settings, SimpleNamespace(cot_error=None, catching_up=True))


def accept_client(directory, files, server_name):
    """Return the subject of the certificate that the sender presents."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=directory / "ca.pem")
    context.load_cert_chain(directory / "takserver.pem", directory / "takserver.key", "key-5ecret")
    context.verify_mode, context.verify_flags = ssl.CERT_REQUIRED, ssl.VERIFY_DEFAULT
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        sender = create_sender(directory, listener.getsockname()[1], files, tls_server_name=server_name)
        (thread := Thread(target=sender.run, args=[stop := Event()])).start()
        try:
            with context.wrap_socket(listener.accept()[0], server_side=True) as connection:
                return connection.getpeercert()["subject"]
        finally:
            stop.set()
            thread.join()


@pytest.mark.parametrize("files", [PEM_FILES, PKCS12_FILES], ids=["pem", "pkcs12"])
def test_sender_authenticates_with_encrypted_files_to_the_expected_server(directory, files):
    assert accept_client(directory, files, "takserver") == ((("commonName", "client"),),)


@pytest.mark.parametrize("server_name", [None, "other"])
def test_server_with_another_name_is_rejected(directory, server_name):
    with pytest.raises(OSError, match=r"(?i)bad.certificate|reset|eof"):
        accept_client(directory, PKCS12_FILES, server_name)


@pytest.mark.parametrize(
    ("files", "field", "expected_file"),
    [
        (PEM_FILES, "tls_key_password", "client.key"),
        (PKCS12_FILES, "tls_key_password", "client.p12"),
        (PKCS12_FILES, "tls_ca_password", "truststore.p12"),
    ],
)
def test_wrong_password_error_names_the_file_and_the_setting(directory, files, field, expected_file):
    with pytest.raises(MastheadError, match=rf"{expected_file}\).*{field}") as raised:
        create_sender(directory, 1, files, **{field: "wrong-5ecret"})
    assert "5ecret" not in str(raised.value)
