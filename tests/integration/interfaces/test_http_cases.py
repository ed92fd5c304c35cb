"""The case routes pass their path parameters and body fields to the library."""

import json

import ghfr
from support.http_server import encode_png
from support.synthetic_data import get_subject_id, make_picture


def test_case_routes_store_probe_search_shortlist_and_review(client, gallery):
    def send_request(method, route="", **arguments):
        return client.request(method, f"/api/cases/1{route}", **arguments).raise_for_status().json()

    client.post("/api/cases", data={"reference": "case-1"}).raise_for_status()
    assert send_request("PUT", json={"notes": "a note", "examiner": "A"})["notes"] == "a note"
    settings = json.dumps({"landmarks": make_picture(100, "sketch").landmarks.tolist()})
    probe = send_request("POST", "/probes", files={"image": ("s.png", encode_png(100))}, data={"settings": settings})
    probe_route = f"/probes/{probe['id']}"
    assert send_request("PUT", probe_route, json={"settings": {"top": 2}})["settings"]["top"] == 2
    assert client.get(f"/api/cases/1{probe_route}/file").content == encode_png(100)
    inspection = send_request("POST", f"{probe_route}/searches")
    assert send_request("GET", f"/searches/{inspection['search']['id']}") == inspection

    with ghfr.logged_as("api", "first examiner"):
        entry = ghfr.Cases(gallery).open(1).shortlist(probe["id"], 1)
    assert send_request("PUT", "/shortlist", json={"probe": probe["id"], "photo": 1})["id"] == entry.id
    assert send_request("PUT", f"/shortlist/{entry.id}", json={"note": "brow"})["note"] == "brow"
    reviewer = client.get("/api/info").json()["user"]
    review = send_request("POST", "/reviews", data={"reviewer": reviewer})
    assert send_request("DELETE", f"/reviews/{review['id']}")["reviews"] == []
    send_request("POST", "/reviews", data={"reviewer": reviewer})
    (question,) = send_request("GET", "/questions")
    assert (question["subject"], question["verdict"]) == (get_subject_id(100), None)
    opinion = send_request("PUT", f"/questions/{question['entry']}", json={"verdict": "agree", "note": "jaw"})
    assert opinion == {"reviewer": reviewer, "verdict": "agree", "note": "jaw"}
    assert send_request("POST", "/answers")["reviews"][0]["given"]

    assert client.delete("/api/cases/1/alerts/1").json()["code"] == "not_in_case"
    assert client.get("/api/state", params={"photo": [1, 999]}).json()["missing"] == [999]
    assert send_request("PUT", json={"status": "closed"})["status"] == "closed"
    assert send_request("DELETE") == {"notices": [], "notice_codes": []}
    assert client.get("/api/cases/1/summary").status_code == 404
