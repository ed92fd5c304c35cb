"""Construction of the FastAPI application, and the uvicorn server that runs it on the loopback interface."""

import mimetypes
import os
import secrets
import socket
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import uvicorn
from fastapi import Depends, FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi.telemetry import TelemetryConfig

from ghfr import Gallery, GhfrError, Users
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.server_url import DEFAULT_PORT, build_server_url
from ghfr.web.authentication import Authenticator
from ghfr.web.errors import register_exception_handlers
from ghfr.web.middleware import MAX_BODY_BYTES, AccessControlMiddleware
from ghfr.web.response_models import ErrorResponse
from ghfr.web.routes import cases, gallery_read, gallery_write, search

MAX_FORM_FIELD_COUNT = 10_000
_STATIC_DIRECTORY = Path(__file__).with_name("static")
# If the process has configured OpenTelemetry, FastAPI would send it URLs and errors, which contain subjects' names.
_DISABLED_TELEMETRY: TelemetryConfig = {"tracing": False, "metrics": False, "logs": False, "auto_configure": False}


def serve(gallery: Gallery, *, port: int = DEFAULT_PORT, ready: Callable[[str], None] = print) -> None:
    """Serve the workbench and the HTTP API for `gallery` on 127.0.0.1, until the process is interrupted.

    The server's token is the environment variable `GHFR_TOKEN`, or else a random one. Once the gallery has users,
    only their tokens are accepted.

    Args:
        gallery: The gallery to serve.
        port: The TCP port, or 0 for any free one.
        ready: Called with the URL to open, once the port is bound and the models are loaded.

    Raises:
        GhfrError: If `GHFR_TOKEN` is not printable ASCII, or `port` cannot be bound.
    """
    token = os.environ.get("GHFR_TOKEN", "").strip() or secrets.token_urlsafe(24)
    if not (token.isascii() and token.isprintable()):
        raise GhfrError(
            "GHFR_TOKEN must be printable ASCII, since it is sent in a header. Change it or unset it.",
            code=ErrorCode.BAD_SETTING,
        )
    with create_listening_socket(port) as listening_socket:
        gallery.prepare()
        server = create_server(gallery, token)
        bound_port = listening_socket.getsockname()[1]
        ready(build_server_url(bound_port, "" if Users(gallery).list() else token))
        server.run([listening_socket])


def create_listening_socket(port: int) -> socket.socket:
    """Return a TCP socket that listens on 127.0.0.1 at `port`."""
    try:
        listening_socket = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        message = f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Try another `port`."
        raise GhfrError(message, code=ErrorCode.BAD_SETTING) from error
    # Nagle's algorithm would make each response wait 40 ms for a delayed ACK.
    listening_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening_socket


def create_server(gallery: Gallery, token: str) -> uvicorn.Server:
    """Return a server for `gallery` that is not yet running. It accepts `token` while the gallery has no users."""
    app = AccessControlMiddleware(_create_app(gallery), Authenticator(Users(gallery), token))
    # An access log would contain tokens and subjects' names.
    config = uvicorn.Config(app, access_log=False, log_level="warning", lifespan="off", ws="none")
    return uvicorn.Server(config)


def _create_app(gallery: Gallery) -> FastAPI:
    app = FastAPI(
        title="ghfr",
        version=version("ghfr"),
        docs_url=None,  # both documentation pages load scripts from the internet
        redoc_url=None,
        redirect_slashes=False,
        telemetry=_DISABLED_TELEMETRY,
        form_limits={"max_part_size": MAX_BODY_BYTES, "max_fields": MAX_FORM_FIELD_COUNT},
    )
    app.state.gallery = gallery
    register_exception_handlers(app)
    bearer_scheme = Depends(HTTPBearer(auto_error=False))  # only documents the scheme; the middleware enforces it
    for router in (search.router, cases.router, gallery_read.router, gallery_write.router):
        app.include_router(
            router, prefix="/api", dependencies=[bearer_scheme], responses={"4XX": {"model": ErrorResponse}}
        )

    # The Windows registry may map .js to another media type, and browsers then reject the modules.
    mimetypes.add_type("text/javascript", ".js")
    app.mount("/static", StaticFiles(directory=_STATIC_DIRECTORY))

    @app.get("/", include_in_schema=False)
    def get_index_page() -> Response:
        return FileResponse(_STATIC_DIRECTORY / "index.html")

    return app
