"""The URL of the web workbench. This module is separate from the server, which is slow to import."""

from urllib.parse import quote

DEFAULT_PORT = 8437


def build_server_url(port: int, token: str = "") -> str:
    """Return the loopback URL for `port`, with `token` as a query parameter if it is not empty."""
    query = f"?token={quote(token, safe='')}" if token else ""
    return f"http://127.0.0.1:{port}/{query}"
