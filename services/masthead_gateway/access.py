"""Authentication and request checks, which run before the request body is read."""

import secrets
from collections.abc import Collection
from urllib.parse import urlsplit

from pydantic import SecretStr
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from masthead_gateway.schemas import Role, SessionSchema
from masthead_gateway.settings import GatewaySettings

PROXY_SECRET_HEADER = "X-Masthead-Proxy-Secret"
MAX_BODY_BYTES = 16_384
MAX_NAME_LENGTH = 200


class Authenticator:
    def __init__(self, settings: GatewaySettings) -> None:
        self._settings = settings
        self._roles: dict[SecretStr, Role] = dict.fromkeys(settings.viewer_tokens, "viewer")
        self._roles |= dict.fromkeys(settings.operator_tokens, "operator")
        self.generated_token: str | None = None
        """The operator token that is generated if no token and no proxy is configured."""
        if not self._roles and not settings.proxy_secret:
            self.generated_token = secrets.token_urlsafe(24)
            self._roles[SecretStr(self.generated_token)] = "operator"

    def authenticate(self, headers: Headers) -> SessionSchema | None:
        scheme, _, credential = headers.get("Authorization", "").partition(" ")
        for token, role in self._roles.items():
            if scheme.lower() == "bearer" and _matches_secret(credential, token):
                return SessionSchema(name=credential.rpartition(":")[0] or role, role=role)
        # The proxy is identified by a secret, not by its address, because any web page can make a browser
        # send requests to a local address.
        settings = self._settings
        user = headers.get(settings.proxy_user_header)
        proxy_secret = headers.get(PROXY_SECRET_HEADER, "")
        if user and settings.proxy_secret and _matches_secret(proxy_secret, settings.proxy_secret):
            groups = map(str.strip, headers.get(settings.proxy_groups_header, "").split(","))
            name = user.encode("latin-1").decode(errors="replace")[:MAX_NAME_LENGTH]
            is_operator = settings.proxy_operator_group in groups
            return SessionSchema(name=name, role="operator" if is_operator else "viewer")
        return None


def _matches_secret(credential: str, secret: SecretStr) -> bool:
    return secrets.compare_digest(credential.encode(), secret.get_secret_value().encode())


class AuthMiddleware:
    """ASGI middleware that authenticates a request and stores its SessionSchema in the request state."""

    def __init__(
        self, app: ASGIApp, authenticator: Authenticator, public_paths: Collection[str], tile_url: str | None
    ) -> None:
        self._app, self._authenticator, self._public_paths = app, authenticator, public_paths
        tile_address = urlsplit(tile_url or "")
        tile_origin = f" {tile_address.scheme}://{tile_address.netloc}" if tile_url else ""
        self._security_headers = {
            "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
            f"connect-src 'self'; img-src 'self' blob:{tile_origin}; "
            "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
            "Cross-Origin-Resource-Policy": "same-origin",
            "Referrer-Policy": "strict-origin",
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(self._security_headers)
            await send(message)

        rejection = None if scope["path"] in self._public_paths else self._check_request(scope)
        await (rejection or self._app)(scope, receive, send_with_headers)

    def _check_request(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        session = self._authenticator.authenticate(headers)
        if session is None:
            return JSONResponse({"detail": "Sign in with a token."}, 401, {"WWW-Authenticate": "Bearer"})
        if scope["method"] not in ("GET", "HEAD"):
            # CSRF protection: behind a proxy a cookie authenticates the browser, and a cross-site request can
            # pass neither of these header checks.
            if headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
                return JSONResponse({"detail": "Other sites may not use this console."}, 403)
            if headers.get("Content-Type", "").partition(";")[0].strip().lower() != "application/json":
                return JSONResponse({"detail": "Send application/json."}, 415)
            if "Transfer-Encoding" in headers or int(headers.get("Content-Length", 0)) > MAX_BODY_BYTES:
                return JSONResponse({"detail": f"Send a Content-Length of {MAX_BODY_BYTES} or less."}, 413)
        scope.setdefault("state", {})["session"] = session
        return None
