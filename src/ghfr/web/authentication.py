"""Token authentication, by an Authorization header or a cookie.

A browser sends a host's cookies to all of its ports, where another user's process may be listening. So the login link
redirects to a secret path prefix that is derived from the token. The whole site is also served under that prefix, and
the cookie is restricted to it.
"""

import hmac
import re
from http import HTTPStatus
from urllib.parse import quote, unquote

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from ghfr import User, Users

_COOKIE_NAME = "ghfr"
_PREFIX_DIGIT_COUNT = 24
_PREFIX_PATTERN = re.compile(rf"/[0-9a-f]{{{_PREFIX_DIGIT_COUNT}}}(?=/)")
# The user of the server's token. With an empty name, the audit log records the account that runs the server.
_SERVER_USER = User(name="", role="custodian", added="")


class Authenticator:
    """Maps tokens to users. `server_token` is valid only while the gallery has no `users`."""

    def __init__(self, users: Users, server_token: str) -> None:
        self._users = users
        self._server_token = server_token

    def find_user(self, token: str) -> User | None:
        """Return the user whom `token` authenticates, or None if it is invalid."""
        if hmac.compare_digest(token.encode(errors="replace"), self._server_token.encode()):
            return None if self._users.list() else _SERVER_USER
        return self._users.find_by_token(token) if token else None


def parse_secret_prefix(path: str) -> str:
    """Return the secret prefix that the URL `path` starts with, or "" if it has none."""
    match = _PREFIX_PATTERN.match(path)
    return match[0] if match else ""


def extract_token(request: Request, secret_prefix: str) -> str:
    """Return the bearer token of `request`, or else its cookie's token if that matches `secret_prefix`, or else ""."""
    scheme, _, bearer_token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return bearer_token.strip()
    cookie_token = unquote(request.cookies.get(_COOKIE_NAME, ""))
    return cookie_token if secret_prefix == _derive_secret_prefix(cookie_token) else ""


def create_login_redirect(token: str) -> Response:
    """Return a redirect to the secret prefix of `token`, which stores `token` in a cookie for that path."""
    path = f"{_derive_secret_prefix(token)}/"
    response = RedirectResponse(path, HTTPStatus.SEE_OTHER)
    response.set_cookie(_COOKIE_NAME, quote(token, safe=""), path=path, httponly=True, samesite="strict")
    return response


def _derive_secret_prefix(token: str) -> str:
    return "/" + hmac.digest(token.encode(errors="replace"), b"path", "sha256").hex()[:_PREFIX_DIGIT_COUNT]
