import os
import shutil
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import cv2
import pytest
from hypothesis import settings

from masthead_loadtest.browser import open_chromium
from masthead_loadtest.local_cluster.programs import fetch_programs

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")
cv2.setNumThreads(1)
# A shell starts a background job with SIGINT ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data():
    """The directory of real datasets, which is not part of the repository."""
    directory = Path(os.environ.get("MASTHEAD_DATA", Path(__file__).parents[2] / "shared/data"))
    if not directory.is_dir():
        pytest.skip(f"no datasets at {directory}: set MASTHEAD_DATA")
    return directory.resolve()


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("no chromium on PATH")
    with open_chromium() as instance:
        yield instance


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """A self-signed certificate for 127.0.0.1.

    `.file` is the certificate, `.key_file` its key, `.with_key` both, and `.locked_key` the key encrypted.
    """
    directory = tmp_path_factory.mktemp("certificate")
    files = SimpleNamespace(
        file=directory / "cert.pem", key_file=directory / "key.pem", with_key=directory / "both.pem"
    )
    request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    openssl = shutil.which("openssl") or fetch_programs(
        Path(__file__).parents[1] / ".cache"
    ).redis_server.with_name("openssl")
    command = [openssl, *request.split(), "-out", files.file, "-keyout", files.key_file]
    subprocess.run(command, check=True, capture_output=True)
    files.locked_key = directory / "locked.pem"
    command = [openssl, "pkey", "-aes128", "-passout", "pass:secret", "-in", files.key_file]
    subprocess.run([*command, "-out", files.locked_key], check=True)
    files.with_key.write_text(files.key_file.read_text() + files.file.read_text())
    return files
