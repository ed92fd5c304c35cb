"""ASGI middleware that checks a request's origin, token and size before its body is read, and limits concurrency."""

import asyncio
import re
from http import HTTPStatus

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ghfr import GhfrError, User, logged_as, progress
from ghfr.web.authentication import Authenticator, create_login_redirect, extract_token, parse_secret_prefix
from ghfr.web.errors import create_error_response

MAX_BODY_BYTES = 128 * 2**20
MAX_CONCURRENT_POSTS = 4  # being read or processed, which bounds the memory used by images
MAX_PENDING_POSTS = 64  # running or waiting

_LOOPBACK_HOST_PATTERN = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_BODY_TOO_LARGE_MESSAGE = f"The request exceeds {MAX_BODY_BYTES // 2**20} MB. Send fewer or smaller images."
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",  # keeps faces out of the browser's disk cache
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class AccessControlMiddleware:
    """Passes a request to `app` only if it is same-origin, authenticated, and within the size and concurrency limits.

    The user is passed as `scope["user"]`, and is named in the audit log entries that the request causes.
    """

    def __init__(self, app: ASGIApp, authenticator: Authenticator) -> None:
        self._app = app
        self._authenticator = authenticator
        self._post_semaphore = asyncio.Semaphore(MAX_CONCURRENT_POSTS)
        self._pending_post_count = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one HTTP request."""
        secret_prefix = parse_secret_prefix(scope["path"])
        scope = {**scope, "path": scope["path"].removeprefix(secret_prefix)}
        send = _add_security_headers(send)
        try:
            user_or_response = await self._authorize_request(Request(scope), secret_prefix)
        except GhfrError as error:  # the user database cannot be read
            user_or_response = create_error_response(HTTPStatus.SERVICE_UNAVAILABLE, str(error), error.code)
        if isinstance(user_or_response, Response):
            await user_or_response(scope, receive, send)
            return

        user = user_or_response
        handler = self._run_queued if scope["method"] == "POST" else self._app
        # The no-op listener keeps requests' progress out of the terminal that runs the server.
        with logged_as("web", user.name if user else None), progress(lambda *_: None):
            await handler({**scope, "user": user}, _limit_body_size(receive), send)

    async def _run_queued(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._pending_post_count += 1
        try:
            async with self._post_semaphore:
                await self._app(scope, receive, send)
        finally:
            self._pending_post_count -= 1

    async def _authorize_request(self, request: Request, secret_prefix: str) -> Response | User | None:
        """Return the response that ends `request` early, or else its user, which is None for a public file."""
        host = request.headers.get("host", "")
        if not _LOOPBACK_HOST_PATTERN.fullmatch(host):  # prevents DNS rebinding
            return create_error_response(HTTPStatus.FORBIDDEN, "The Host header must be 127.0.0.1 or localhost.")

        path = request.scope["path"]
        if request.method == "GET" and (path in ("/", "/openapi.json") or path.startswith("/static/")):
            login_token = request.query_params.get("token", "") if path == "/" else ""
            user = await run_in_threadpool(self._authenticator.find_user, login_token)
            return create_login_redirect(login_token) if user else None

        if not _is_same_origin(request.headers, host):
            return create_error_response(HTTPStatus.FORBIDDEN, "The workbench does not accept cross-origin requests.")
        user = await run_in_threadpool(self._authenticator.find_user, extract_token(request, secret_prefix))
        if user is None:
            return create_error_response(
                HTTPStatus.UNAUTHORIZED,
                "The token is missing or invalid. Open the link that `ghfr serve` printed or, if the gallery has "
                "users, your personal link. A program sends its token as Authorization: Bearer.",
            )
        return self._check_request_limits(request) or user

    def _check_request_limits(self, request: Request) -> Response | None:
        """Return an error response if `request` is too large, or is a POST with a query string or a full queue."""
        is_post = request.method == "POST"
        if is_post and request.query_params:  # ignoring the parameters could silently drop a filter
            message = "A POST request takes its fields in the form body, not in the query string."
            return create_error_response(HTTPStatus.BAD_REQUEST, message)
        if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return create_error_response(HTTPStatus.CONTENT_TOO_LARGE, _BODY_TOO_LARGE_MESSAGE)
        if is_post and self._pending_post_count >= MAX_PENDING_POSTS:
            message = f"The workbench already has {MAX_PENDING_POSTS} pending requests. Try again in a moment."
            return create_error_response(HTTPStatus.SERVICE_UNAVAILABLE, message)
        return None


def _is_same_origin(headers: Headers, host: str) -> bool:
    """Check the origin exactly. A SameSite cookie is not enough, since another port of `host` counts as same-site."""
    expected_origin = f"http://{host}"
    fetch_site = headers.get("sec-fetch-site", "none")
    return fetch_site in ("same-origin", "none") and headers.get("origin", expected_origin) == expected_origin


def _add_security_headers(send: Send) -> Send:
    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).update(_SECURITY_HEADERS)
        await send(message)

    return send_with_headers


def _limit_body_size(receive: Receive) -> Receive:
    """Wrap `receive` to enforce `MAX_BODY_BYTES` as the body arrives, since a chunked body has no Content-Length."""
    received_byte_count = 0

    async def receive_with_limit() -> Message:
        nonlocal received_byte_count
        message = await receive()
        received_byte_count += len(message.get("body", b""))
        if received_byte_count > MAX_BODY_BYTES:
            raise HTTPException(HTTPStatus.CONTENT_TOO_LARGE, _BODY_TOO_LARGE_MESSAGE)
        return message

    return receive_with_limit
