"""The HTTP routes that modify a gallery have the same effects as the library's methods."""

import io
import tarfile
from dataclasses import replace

import ghfr
from ghfr.demo.runner import write_faces
from support.files import read_directory_bytes
from support.http_server import build_upload_request
from support.synthetic_data import ENROLLED_SEEDS, get_ranking, get_subject_id, make_picture


def test_edit_move_rename_and_merge_update_records(client, gallery):
    def put_update(route, **body):
        """Send a PUT request, and return the updated photos."""
        return client.put(f"/api/{route}", json=body).raise_for_status().json()["photos"]

    first_subject, second_subject = get_subject_id(100), get_subject_id(101)
    metadata = {"Eye Color": "BRO"}
    assert put_update("records", subject=first_subject, cells=metadata)[0]["metadata"] == metadata
    put_update("records", photo=2, cells={"eye_color": "BLU"})
    matches = client.get("/api/people", params={"where": "eye_color=brown"}).json()["people"]
    assert set(map(get_subject_id, ENROLLED_SEEDS)) - {match["subject"] for match in matches} == {second_subject}

    assert put_update("photos/1/subject", subject="a b")[0]["subject"] == "a b"
    assert client.get("/api/namesakes", params={"name": ["AB", "c"]}).json() == [["a b"], []]
    response = client.put("/api/people/name", json={"subject": "a b", "name": second_subject})
    assert response.json()["code"] == "name_clash"
    put_update("people/name", subject="a b", name="c")
    assert [photo["id"] for photo in put_update("people/merge", subject="c", into=second_subject)] == [1, 2]
    assert len(client.get("/api/person", params={"subject": second_subject}).json()["photos"]) == 2
    assert client.put("/api/records", json={"cells": {}}).status_code == 400

    entries = client.get("/api/log", params={"subject": second_subject, "action": "edit"}).json()["entries"]
    assert (entries[0]["interface"], entries[0]["action"]) == ("web", "edit")
    assert gallery.check() == client.get("/api/check").json()["faults"] == []


def test_erasure_list_synchronizes_gallery_and_restored_backup(client, gallery, tmp_path):
    with tarfile.open(fileobj=io.BytesIO(client.get("/api/backup").content)) as archive:
        archive.extractall(tmp_path / "restored", filter="data")
    restored_gallery = ghfr.Gallery(tmp_path / "restored" / "gallery")
    assert client.delete("/api/photos/1").json()["photos"] == 1
    assert client.delete("/api/photos/1").status_code == 404
    assert restored_gallery.apply_erasures(client.get("/api/erasures").text) == 1

    restored_gallery.remove(get_subject_id(101))
    erasure_list = "\n".join(restored_gallery.erasures())
    assert client.post("/api/erasures", files={"erasures": erasure_list}).json()["photos"] == 1
    assert get_subject_id(101).encode() not in read_directory_bytes(gallery.path)
    probe = make_picture(103, "sketch")
    assert get_ranking(restored_gallery.search(probe)) == get_ranking(gallery.search(probe))

    result = client.post("/api/photos", **build_upload_request(101, modality="photo")).json()
    assert result["failures"][0]["code"] == "erased"
    assert client.post("/api/photos", **build_upload_request(101, modality="photo", readmit=True)).json()["added"] == 1


def test_sync_of_uploaded_export_reads_only_stored_photo_directory(client, gallery, tmp_path):
    def post_sync(*rows, **fields):
        return client.post("/api/sync", files={"export": ("export.csv", "\n".join(rows))}, data=fields).json()

    export_path = tmp_path / "export/a.csv"
    export_path.parent.mkdir()
    header, first_row, second_row = write_faces(export_path, [(160, "photo"), (161, "photo")]).read_text().split()
    _, outside_row = write_faces(tmp_path / "b.csv", [(162, "photo")]).read_text().split()
    assert post_sync(header, first_row)["code"] == "no_photo_folder"

    export_path.write_text(f"{header}\n{first_row}")
    gallery.sync(export_path)
    assert post_sync(header, second_row, dry_run=True)["left"] == [get_subject_id(160)]
    assert gallery.info()["people"] == 13
    assert post_sync(header, second_row)["added"] == 1
    for escaping_row in f"../{outside_row}", f"{tmp_path}/{outside_row}":
        post_sync(header, second_row, escaping_row)
        assert not gallery.photos(get_subject_id(162))


def test_label_warning_is_listed_until_dismissed(client, gallery, default_model):
    gallery.rebuild(default_model)
    gallery.enroll(replace(make_picture(102, take=1), subject="alias"))
    for route in "doubts", "duplicates":
        (warning,) = client.get(f"/api/{route}").json()["doubts"]
        assert (warning["photo"]["subject"], warning["other"]["subject"]) == ("alias", get_subject_id(102))
    client.put("/api/doubts/dismissed", json={"photo": warning["photo"]["id"], "other": warning["other"]["id"]})
    assert client.get("/api/doubts").json() == {"total": 0, "doubts": []}
