"""The HTTP client. FFmpeg receives only the response body, and so cannot open other URLs.

It uses urllib, because httpx logs each request's full URL, whose path and query may hold a stream key.
"""

import ssl
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from threading import Thread
from urllib import request
from urllib.error import HTTPError, URLError
from urllib.parse import unquote

from masthead_ingest.settings import IngestSettings
from masthead_ingest.sources.network.errors import (
    CLOSED,
    NOT_FOUND,
    TIMED_OUT,
    UNAUTHORIZED,
    StreamConnectionError,
)
from masthead_ingest.sources.network.stream_url import StreamUrl
from masthead_shared.errors import MastheadError
from masthead_shared.security.tls import load_tls_context

_CHUNK_BYTES = 1 << 20


class ResponseBody:
    """The file object that FFmpeg reads."""

    def __init__(self, response: HTTPResponse) -> None:
        self._response, self.length_bytes, headers = response, response.length, response.headers
        # Some cameras declare a fictitious length, but none sends a cache validator or accepts ranges.
        is_static = "Last-Modified" in headers or "ETag" in headers or headers["Accept-Ranges"] == "bytes"
        self.is_file = self.length_bytes is not None and is_static
        self.is_complete = False
        self.error: StreamConnectionError | None = None

    def read(self, size: int) -> bytes:
        """Return as soon as any data is available. Exceptions cannot cross FFmpeg, so they go to `error`."""
        if self.error:
            return b""
        try:
            data = self._response.read1(size)
        except (OSError, HTTPException) as error:
            self.error = _translate_error(error)
            return b""
        if not data and self._response.length:
            self.error = StreamConnectionError(CLOSED)
        self.is_complete = not data and not self.error
        return data

    def close(self) -> None:
        self._response.close()


class HttpClient:
    def __init__(self, address: StreamUrl, settings: IngestSettings, follow_redirects: bool) -> None:
        self._address, self._settings, self._follow_redirects = address, settings, follow_redirects
        parts, host_and_port = address.parts, address.parts.netloc.rpartition("@")[2]
        self._url = parts._replace(netloc=host_and_port).geturl()
        self._credentials = request.HTTPPasswordMgrWithDefaultRealm()
        if parts.username is not None:
            origin = f"{address.scheme}://{host_and_port}/"
            self._credentials.add_password(
                None, origin, unquote(parts.username), unquote(parts.password or "")
            )
        self._prefetched: Future[ResponseBody] | None = None

    def prefetch_body(self, timeout_s: float) -> ResponseBody | None:
        """Return None on a timeout or error. `get_body` reuses the request: some cameras serve one client."""
        future = self._prefetched = Future()

        def resolve_future() -> None:
            try:
                future.set_result(self._send_request())
            except Exception as error:
                future.set_exception(error)

        Thread(target=resolve_future, name="masthead-request", daemon=True).start()
        try:
            return future.result(timeout_s)
        except TimeoutError, StreamConnectionError:
            return None

    def get_body(self) -> ResponseBody:
        future, self._prefetched = self._prefetched, None
        return future.result() if future else self._send_request()

    def download_file(self, path: Path, check_cancelled: Callable[[], None]) -> None:
        max_megabytes = self._settings.max_download_megabytes
        with closing(self.get_body()) as body, path.open("wb") as file:
            if (body.length_bytes or 0) > max_megabytes * 1e6:
                raise MastheadError(
                    f"{self._address}: is a file over the limit of {max_megabytes:g} MB. "
                    "Download it first, or raise ingest.max_download_megabytes."
                )
            while data := body.read(_CHUNK_BYTES):
                check_cancelled()
                file.write(data)
        if body.error:
            raise MastheadError(f"{self._address}: the download is incomplete, as {body.error}. Try again.")

    def _send_request(self) -> ResponseBody:
        opener = request.OpenerDirector()  # Omits the default handlers, which also open file: and ftp: URLs.
        for handler in (
            request.HTTPHandler(),
            *([request.HTTPRedirectHandler()] if self._follow_redirects else []),
            request.HTTPSHandler(context=load_tls_context("ingest", self._settings.live_ca_file)),
            request.HTTPBasicAuthHandler(self._credentials),
            request.HTTPDigestAuthHandler(self._credentials),
            request.HTTPErrorProcessor(),
            request.HTTPDefaultErrorHandler(),
            request.UnknownHandler(),
        ):
            opener.add_handler(handler)
        try:
            return ResponseBody(opener.open(self._url, timeout=self._settings.live_timeout_s))
        except (OSError, HTTPException, ValueError) as error:
            translated_error = _translate_error(error)
        raise translated_error  # Raised outside the handler, so that its context cannot expose the URL.


def _translate_error(error: object) -> StreamConnectionError:
    match error:
        case HTTPError(code=401 | 403):
            return StreamConnectionError(*UNAUTHORIZED)
        case HTTPError(code=code) if 300 <= code < 400:
            return StreamConnectionError(
                "the server redirects, and that is not followed", "Use the target URL"
            )
        case HTTPError(code=code):
            return StreamConnectionError(NOT_FOUND if code == 404 else f"the server returned HTTP {code}")
        case URLError(reason=reason):
            return _translate_error(reason)
        case ssl.SSLCertVerificationError():
            return StreamConnectionError(
                "the server's certificate is not trusted",
                "Check its host name, and set ingest.live_ca_file to its CA",
            )
        case TimeoutError():
            return StreamConnectionError(TIMED_OUT)
        case OSError(strerror=str(message)) if message:
            return StreamConnectionError(message.lower())
    return StreamConnectionError(CLOSED)
