"""Page previews, face previews, sync previews, shared images and form size limits over HTTP."""

import json
from dataclasses import replace

import numpy as np

from ghfr.demo.runner import write_faces
from ghfr.reports.data_urls import encode_face_jpeg
from support.http_server import build_upload_request
from support.image_formats import encode_multipage
from support.synthetic_data import get_subject_id, make_picture


def test_form_field_over_one_megabyte_is_accepted(client):
    shortlist = {f"absent-{index}": "x" * 20_000 for index in range(60)}
    response = client.post("/api/report", **build_upload_request(100, shortlist=json.dumps(shortlist), format="csv"))
    assert response.raise_for_status().text.count("x" * 20_000) == 60


def test_pages_route_returns_requested_range_of_previews(client):
    files = {"image": ("scan.tif", encode_multipage("TIFF", *(make_picture(seed).source for seed in (100, 101, 102))))}
    thumbnails = client.post("/api/pages", files=files, data={"offset": 1, "limit": 5}).json()
    second_page, third_page = thumbnails["previews"]
    assert (thumbnails["total"], second_page["page"], third_page["page"]) == (3, 2, 3)
    assert second_page["preview"] == client.post("/api/faces", files=files, data={"page": 2}).json()["preview"]
    (unreadable_page,) = client.post("/api/pages", files={"image": ("notes.txt", b"text")}).json()["previews"]
    assert unreadable_page["preview"] is None
    assert unreadable_page["error"].startswith("not a JPEG")


def test_face_route_aligns_by_landmarks_in_query_string(client, gallery):
    def get_face(landmarks):
        return client.get("/api/photos/1/face", params={"landmarks": json.dumps(landmarks)}).raise_for_status().content

    stored_jpeg = client.get("/api/photos/1/face").content
    shifted_landmarks = np.add(gallery.photo(1).landmarks, 6).tolist()
    assert get_face(shifted_landmarks) == encode_face_jpeg(gallery.face(1), 2, shifted_landmarks) != stored_jpeg
    assert get_face(gallery.photo(1).landmarks) == get_face(None) == stored_jpeg
    assert get_face([[-5, 10], [40, 10]]) == stored_jpeg  # a detected landmark can lie outside the image
    assert client.get("/api/photos/1/face", params={"landmarks": "[1]"}).status_code == 400


def test_sync_with_digest_applies_only_previewed_result(client, gallery, tmp_path):
    gallery.sync(write_faces(tmp_path / "first.csv", [(160, "photo"), (161, "photo")]))
    export = write_faces(tmp_path / "second.csv", [(161, "photo"), (162, "photo")]).read_bytes()

    def post_sync(**fields):
        return client.post("/api/sync", files={"export": ("export.csv", export)}, data=fields).json()

    def count_photos(*seeds):
        return [len(gallery.photos(get_subject_id(seed))) for seed in seeds]

    digest = post_sync(dry_run=True)["preview_digest"]
    assert post_sync(preview_digest=digest, remove_missing=True)["code"] == "changed"
    assert count_photos(160, 162) == [1, 0]
    digest = post_sync(dry_run=True, remove_missing=True)["preview_digest"]
    assert post_sync(preview_digest=digest, remove_missing=True)["removed"] == 1
    assert count_photos(160, 162) == [0, 1]


def test_inspection_of_shared_image_lists_other_subjects(client, gallery):
    gallery.enroll(replace(make_picture(101), subject="copy"))
    inspection = client.post("/api/inspect", **build_upload_request(101)).json()
    assert inspection["result"] == client.post("/api/search", **build_upload_request(101)).json()
    assert inspection["result"]["candidates"][0]["other_subjects"] == ["copy"]
    assert [photo["subject"] for photo in inspection["details"][0]["other_photos"]] == ["copy"]
