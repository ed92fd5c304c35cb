"""A real workbench server on a free loopback port, an authenticated client, and synthetic images as uploads."""

import json
import threading
from contextlib import contextmanager

import httpx
import pytest

from ghfr.inputs.images.reader import encode_image
from ghfr.web.server import create_listening_socket, create_server
from support.synthetic_data import get_subject_id, make_picture

TOKEN = "a-token/for+tests"


@contextmanager
def run_server(gallery, port=0, token=TOKEN):
    """Serve `gallery` in a thread for the duration of the block, and yield the bound port."""
    server = create_server(gallery, token)
    with create_listening_socket(port) as listening_socket:
        bound_port = listening_socket.getsockname()[1]
        thread = threading.Thread(target=server.run, args=([listening_socket],))
        thread.start()
        try:
            yield bound_port
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def client(gallery):
    """An authenticated client of a server for `gallery`."""
    with run_server(gallery) as port, create_client(f"http://127.0.0.1:{port}", TOKEN) as client:
        yield client


def create_client(base_url, token):
    """Return an httpx client that sends `token` as a bearer token."""
    return httpx.Client(base_url=base_url, headers={"Authorization": f"Bearer {token}"}, timeout=120, trust_env=False)


def encode_png(seed, modality="sketch", take=0):
    """Return the synthetic image of `make_picture` as a PNG file."""
    return encode_image(make_picture(seed, modality, take).source, "PNG")


def build_upload_request(*seeds, modality="sketch", name=None, files=(), **fields):
    """Return the httpx arguments that upload an image and its landmarks for each of `seeds`.

    `name` replaces the images' file names. `files` and `fields` are added to the form.
    """
    images = [("image", (name or f"{get_subject_id(seed)}.png", encode_png(seed, modality))) for seed in seeds]
    landmarks = [json.dumps(make_picture(seed, modality).landmarks.tolist()) for seed in seeds]
    return {"files": [*images, *files], "data": {"landmarks": landmarks} | fields}
