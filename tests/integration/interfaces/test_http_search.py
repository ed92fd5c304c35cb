"""The HTTP API returns the same results as the library and the command line."""

import base64
import csv
import hashlib
import io
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx
import numpy as np
import pytest
from PIL import Image

import ghfr
from ghfr.cli.flag_names import substitute_flags_in_json
from ghfr.inputs.images.reader import encode_image
from support.cli_runner import run_cli
from support.http_server import build_upload_request, create_client, encode_png
from support.synthetic_data import ENROLLED_SEEDS, get_subject_id, make_picture


def make_uploaded_probe(seed):
    """Return the sample that the server reads from `build_upload_request(seed)`."""
    return replace(make_picture(seed, "sketch"), source=encode_png(seed), label=f"{get_subject_id(seed)}.png")


def test_serve_command_returns_same_json_as_search_command(gallery, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    png = encode_png(103)
    (tmp_path / "sketch.png").write_bytes(png)
    cli_result = json.loads(run_cli("search", gallery.path, "sketch.png", "--aligned", "--json").stdout)

    command = [sys.executable, "-m", "ghfr", "serve", gallery.path, "--port", "0"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": os.environ | {"GHFR_TOKEN": ""}}
    with subprocess.Popen(command, text=True, **options) as server:
        try:
            url = httpx.URL(server.stdout.readline().split()[-1])
            assert (url.host, len(url.params["token"])) == ("127.0.0.1", 32)
            with create_client(url.copy_with(query=None), url.params["token"]) as client:
                response = client.post("/api/search", files={"image": ("sketch.png", png)}, data={"aligned": "true"})
            assert "Try another --port" in run_cli("serve", gallery.path, "--port", url.port).stderr
        finally:
            server.send_signal(signal.SIGINT)
        assert "Traceback" not in server.communicate()[1]
    assert substitute_flags_in_json(response.json()) == cli_result
    assert [entry["interface"] for entry in gallery.log() if entry["action"] == "search"] == ["cli", "web"]


def test_search_with_all_settings_matches_library(client, gallery):
    gallery.enroll([replace(make_picture(seed), metadata={"sex": sex}) for seed, sex in ((150, "f"), (151, "m"))])
    mask = np.zeros((300, 240), np.uint8)
    mask[190:] = 255
    mask_files = [("mask", ("none", b"")), ("mask", ("mask.png", encode_image(mask, "PNG")))]
    settings = {"top": 5, "where": "sex=F", "same_person": True}
    request = build_upload_request(150, 101, files=mask_files, ignore="Hair,ears", **settings)
    probes = [make_uploaded_probe(150), make_uploaded_probe(101)]
    expected = gallery.search(probes, ignore={0: ["hair", "ears"], 1: ["hair", "ears", mask]}, **settings)
    assert client.post("/api/search", **request).json() == expected.to_json()

    inspection = client.post("/api/inspect", **request).json()
    assert inspection["result"] == expected.to_json()
    details = inspection["details"]
    assert [detail["regions"] for detail in details] == [comparison.regions for comparison in gallery.explain(expected)]
    assert [detail["photo"]["id"] for detail in details] == [candidate.photo.id for candidate in expected.candidates]


@pytest.mark.parametrize(
    ("request_arguments", "expected_status", "expected_text"),
    [
        ({"data": {"top": 3}}, 400, "image: Field required"),
        ({"data": {"image": "sketch.png"}}, 400, "image"),
        (build_upload_request(100, filter="sex=f"), 400, "filter: Extra inputs"),
        (build_upload_request(100, where="sex=f"), 400, "no column 'sex'"),
        (build_upload_request(100, top=1001), 400, "1000"),
        (build_upload_request(100, 101), 400, "same_person"),
        (build_upload_request(100, landmarks=["null", "null"]), 400, "for each image"),
        (build_upload_request(100, landmarks="[[1, 2], [3]]"), 400, "landmarks"),
        (build_upload_request(100, landmarks="[[1, 2], [NaN, 4]]"), 400, "landmarks"),
        (build_upload_request(100, landmarks="[[1, 2], [900, 4]]"), 422, "outside the picture"),
        (build_upload_request(100, landmarks="null"), 400, "detector"),
        (build_upload_request(100, files=[("mask", ("m.png", b"text"))]), 422, "a mask: not a JPEG"),
        ({"files": {"image": ("notes.txt", b"text")}, "data": {"aligned": True}}, 422, "notes.txt: "),
        ({"files": {"image": ("huge.pbm", b"P4 9000 9000 ")}, "data": {"aligned": True}}, 422, "80,000,000 pixels"),
    ],
)
def test_invalid_search_returns_status_and_reason(client, request_arguments, expected_status, expected_text):
    response = client.post("/api/search", **request_arguments)
    assert response.status_code == expected_status
    assert expected_text in response.json()["error"]


def test_faces_route_without_detector_returns_preview_and_notice(client):
    pixels = make_picture(100).source
    detection = client.post("/api/faces", files={"image": ("scan.tif", encode_image(pixels, "TIFF"))}).json()
    preview_jpeg = base64.b64decode(detection["preview"].split(",")[1])
    assert (detection["width"], detection["height"], detection["faces"]) == (240, 300, [])
    assert np.abs(np.asarray(Image.open(io.BytesIO(preview_jpeg)), float) - pixels).mean() < 4
    assert "detector" in detection["notices"][0]


@pytest.mark.parametrize("quarter_turns", [0, 1])
def test_faces_route_returns_landmarks_in_coordinates_of_rotated_image(client, detector, quarter_turns):
    sample = make_picture(100)
    labels = range(1, 6)
    label_image = np.zeros((300, 240), np.uint8)
    columns, rows = sample.landmarks.round().astype(int).T
    label_image[rows, columns] = labels
    expected_landmarks = [np.argwhere(np.rot90(label_image, quarter_turns) == label)[0, ::-1] for label in labels]
    rotated_png = encode_image(np.rot90(sample.source, quarter_turns), "PNG")
    detection = client.post("/api/faces", files={"image": ("scan.png", rotated_png)}).json()
    assert np.abs(np.subtract(detection["faces"], [expected_landmarks])).max() < 12


def test_photo_routes_enroll_list_correct_and_remove(client, gallery):
    unreadable_file = ("image", ("bad.png", b"text"))
    request = build_upload_request(150, 151, modality="photo", files=[unreadable_file], metadata='{"town": "Æby"}')
    request["data"]["landmarks"].append("[[1, 1], [20, 1]]")
    result = client.post("/api/photos", **request).json()
    assert (result["added"], result["notices"]) == (2, [])
    assert [failure["image"] for failure in result["failures"]] == ["bad.png"]
    result = client.post("/api/photos", **build_upload_request(152, modality="photo", name="synthetic-150.jpg")).json()
    assert "already names someone" in result["failures"][0]["reason"]
    result = client.post("/api/photos", **build_upload_request(150, modality="photo", subject="a/b?c")).json()
    assert "enrolled under 2 subjects: 'synthetic-150', 'a/b?c'" in result["notices"][0]

    page = client.get("/api/people", params={"text": "æBY", "offset": 1}).json()
    assert (page["total"], [match["subject"] for match in page["people"]]) == (2, [get_subject_id(151)])
    photo = page["people"][0]["photos"][0]
    photo_url = f"/api/photos/{photo['id']}"
    new_landmarks = np.add(photo["landmarks"], 4).tolist()
    original_jpeg = client.get(f"{photo_url}/face").content
    assert Image.open(io.BytesIO(original_jpeg)).size == (200, 250)
    assert client.put(f"{photo_url}/landmarks", json={"landmarks": new_landmarks}).is_success
    assert client.get(photo_url).json()["photo"]["landmarks"] == new_landmarks == gallery.photo(photo["id"]).landmarks
    assert client.get(f"{photo_url}/face").content != original_jpeg

    assert client.delete("/api/people", params={"subject": ["a/b?c", get_subject_id(151)]}).json()["photos"] == 2
    assert client.get(photo_url).status_code == client.get(f"{photo_url}/face").status_code == 404
    assert client.get("/api/info").json()["people"] == len(ENROLLED_SEEDS) + 1
    log_page = client.get("/api/log", params={"offset": 1, "limit": 2}).json()
    entries = list(gallery.log())
    assert log_page == {"total": len(entries), "entries": entries[::-1][1:3]}


def test_report_uses_scores_computed_by_server(client, gallery):
    top_candidate = gallery.search(make_uploaded_probe(104)).candidates[0]
    shortlist = json.dumps({top_candidate.subject: "=1+1;@A1", "-absent": "plain"})
    html = client.post("/api/report", **build_upload_request(104, shortlist=shortlist, case="C-17")).text
    probe_sha256 = hashlib.sha256(encode_png(104)).hexdigest()
    for expected_text in ("C-17", f"Score {top_candidate.score:.3f}", probe_sha256, gallery.model.fingerprint):
        assert expected_text in html
    assert client.post("/api/report", **build_upload_request(104, score=9)).status_code == 400

    response = client.post("/api/report", **build_upload_request(104, shortlist=shortlist, format="csv"))
    rows = list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))
    assert (float(rows[0]["score"]), rows[0]["note"], rows[1]["shortlisted"]) == (top_candidate.score, "'=1+1;'@A1", "")
    assert (rows[-1]["subject"], rows[-1]["rank"], rows[-1]["note"]) == ("'-absent", "", "plain")
    assert len(client.get("/api/log.csv").text.splitlines()) == len(list(gallery.log())) + 1


def test_concurrent_searches_during_enrollment_return_unchanged_scores(client, gallery):
    expected_candidates = {seed: gallery.search(make_uploaded_probe(seed)).candidates[0] for seed in ENROLLED_SEEDS}
    enrollment_request = build_upload_request(*range(150, 174), modality="photo")
    search_requests = {seed: build_upload_request(seed) for seed in ENROLLED_SEEDS}
    seeds = list(ENROLLED_SEEDS) * 4
    with ThreadPoolExecutor(9) as executor:
        enrollment_future = executor.submit(client.post, "/api/photos", **enrollment_request)
        results = list(executor.map(lambda seed: client.post("/api/search", **search_requests[seed]).json(), seeds))
    assert enrollment_future.result().json()["added"] == 24
    for seed, result in zip(seeds, results, strict=True):
        assert result["probe"] == f"{get_subject_id(seed)}.png"
        scores_by_subject = {candidate["subject"]: candidate["score"] for candidate in result["candidates"]}
        assert scores_by_subject[expected_candidates[seed].subject] == expected_candidates[seed].score


def test_openapi_schema_describes_multipart_search(client):
    schema = client.get("/openapi.json").json()
    assert list(schema["paths"]["/api/search"]["post"]["requestBody"]["content"]) == ["multipart/form-data"]
    assert "candidates" in schema["components"]["schemas"]["Search"]["required"]
    assert client.get("/docs").status_code == 404


def test_serve_rejects_non_ascii_token(gallery, monkeypatch):
    monkeypatch.setenv("GHFR_TOKEN", "sésame")
    with pytest.raises(ghfr.GhfrError, match="ASCII"):
        ghfr.serve(gallery, port=0)
