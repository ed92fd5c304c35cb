"""Authentication, origin checks, and the limits on request size and concurrency."""

import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from unittest.mock import Mock

import httpx
import numpy as np
import pytest
from opentelemetry import trace
from PIL import Image

from ghfr.runtime.server_url import build_server_url
from ghfr.web import middleware
from support.http_server import TOKEN, build_upload_request, run_server
from support.synthetic_data import get_subject_id

AUTH_HEADERS = {"Authorization": f"Bearer {TOKEN}"}
MAX_PENDING_POSTS = 6


@pytest.fixture
def client(gallery, monkeypatch):
    """A client that sends no token by default, for a server with a short request queue."""
    monkeypatch.setattr(middleware, "MAX_PENDING_POSTS", MAX_PENDING_POSTS)
    with (
        run_server(gallery) as port,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client,
    ):
        yield client


def post_search(client, **fields):
    return client.post("/api/search", headers=AUTH_HEADERS, **build_upload_request(100, **fields))


def test_every_api_route_returns_401_without_valid_token(client):
    paths = client.get("/openapi.json").json()["paths"]
    routes = [(method, re.sub("{.*}", "1", path)) for path in paths for method in paths[path]]
    assert len(routes) > 10
    for headers in ({}, {"Authorization": "Bearer"}, {"Authorization": b"Bearer \xe9"}, {"Cookie": f"ghfr={TOKEN}"}):
        statuses = {client.request(*route, headers=headers, params={"token": TOKEN}).status_code for route in routes}
        assert statuses == {401}
    assert client.get("/static/%2e%2e/middleware.py").status_code == 404
    assert "default-src 'none'" in client.get("/").headers["content-security-policy"]


def test_login_link_sets_cookie_restricted_to_secret_path(client):
    assert "set-cookie" not in client.get("/?token=wrong").headers
    redirect = client.get(build_server_url(client.base_url.port, TOKEN))
    assert {"HttpOnly", "SameSite=strict"} <= set(redirect.headers["set-cookie"].split("; "))
    assert client.get(f"{redirect.headers['location']}api/info").json()["people"] == 12
    assert "cookie" not in client.build_request("GET", "/").headers


@pytest.mark.parametrize(
    "origin_headers",
    [
        {"Host": "rebound.invalid"},
        {"Host": "127.0.0.1.rebound.invalid"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_cross_origin_request_with_valid_token_returns_403(client, gallery, origin_headers):
    headers = AUTH_HEADERS | origin_headers
    assert client.delete("/api/people", params={"subject": get_subject_id(100)}, headers=headers).status_code == 403
    assert client.get("/api/photos/1/face", headers=headers).status_code == 403
    assert gallery.photos(get_subject_id(100))


@pytest.mark.parametrize(
    ("token", "content_length", "expected_status"),
    [("wrong", 1000, b"401"), (TOKEN, middleware.MAX_BODY_BYTES + 1, b"413")],
)
def test_rejected_request_gets_response_before_body_is_sent(client, token, content_length, expected_status):
    request_head = (
        "POST /api/search HTTP/1.1\r\nHost: localhost\r\n"
        f"Authorization: Bearer {token}\r\nContent-Length: {content_length}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=30) as connection:
        connection.sendall(request_head.encode())
        assert connection.recv(100).split()[1] == expected_status


def test_oversized_chunked_body_returns_413(client, monkeypatch):
    monkeypatch.setattr(middleware, "MAX_BODY_BYTES", 10_000)
    request = client.build_request("POST", "/api/search", headers=AUTH_HEADERS, **build_upload_request(100))
    headers = AUTH_HEADERS | {"Content-Type": request.headers["content-type"]}
    assert client.post("/api/search", content=iter([request.read()]), headers=headers).status_code == 413


def test_full_queue_returns_503_until_requests_complete(client, gallery, monkeypatch):
    release_event = threading.Event()
    original_search = gallery.search

    def search_after_release(*args, **kwargs):
        assert release_event.wait(60)
        return original_search(*args, **kwargs)

    monkeypatch.setattr(gallery, "search", search_after_release)
    request_count = MAX_PENDING_POSTS + 1
    with ThreadPoolExecutor(request_count) as executor:
        futures = [executor.submit(post_search, client) for _ in range(request_count)]
        first_response = next(as_completed(futures)).result()
        get_response = client.get("/api/people", headers=AUTH_HEADERS)
        release_event.set()
    assert (first_response.status_code, first_response.headers["retry-after"]) == (503, "1")
    assert get_response.status_code == 200
    assert sorted(future.result().status_code for future in futures) == [200] * MAX_PENDING_POSTS + [503]
    assert post_search(client).is_success


def test_search_opens_no_path_from_request_and_stores_no_probe(client, tmp_path):
    mask_path = tmp_path / "mask.png"
    Image.fromarray(np.tri(300, 240, -200, np.uint8) * 255).save(mask_path)
    initial_paths = set(tmp_path.rglob("*"))
    assert "Cannot ignore" in post_search(client, ignore=str(mask_path)).text
    assert post_search(client, mask=str(mask_path)).status_code == 400
    for file_name in (str(mask_path), str(tmp_path / "list.csv"), str(tmp_path)):
        result = post_search(client, name=file_name).json()
        assert (result["probe"], result["candidates"][0]["subject"]) == (file_name, get_subject_id(100))
    assert set(tmp_path.rglob("*")) == initial_paths


def test_post_with_filter_in_query_string_returns_400(client):
    response = client.post("/api/search?where=sex=f", headers=AUTH_HEADERS, files={"image": b""})
    assert response.status_code == 400
    assert "not in the query string" in response.text


def test_configured_opentelemetry_provider_receives_no_calls(client, monkeypatch):
    provider = Mock(wraps=trace.NoOpTracerProvider())
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    assert client.get("/api/people", params={"text": "a name"}, headers=AUTH_HEADERS).is_success
    assert not provider.mock_calls
