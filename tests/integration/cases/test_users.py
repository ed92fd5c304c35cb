"""Users' tokens and roles, and several system accounts on one gallery."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import pytest

import ghfr
from ghfr.runtime.server_url import build_server_url
from support.cli_runner import run_cli
from support.files import REPOSITORY_ROOT, read_directory_bytes
from support.http_server import TOKEN, build_upload_request, create_client, encode_png, run_server
from support.small_gallery import gallery as gallery
from support.small_gallery import model as model
from support.synthetic_data import get_subject_id, make_picture

EXAMINER_WRITE_ROUTES = re.compile("/api/(cases|search|inspect|pages|report|faces|watch)")

SHARED_GALLERY_SCRIPT = """
import os, sys, traceback
import ghfr
from support.synthetic_data import get_subject_id, make_picture

def run_workflow(gallery_directory, seed):
    gallery = ghfr.Gallery(gallery_directory)
    case = ghfr.Cases(gallery).open("shared", start=True)
    case.shortlist(case.search(make_picture(seed, "sketch")).probe, 1, "note")
    gallery.enroll(make_picture(seed + 50))
    gallery.remove(get_subject_id(seed))
    assert gallery.check() == []

warmup_directory, shared_directory = sys.argv[1:]
run_workflow(warmup_directory, 101)  # imports all modules, which the other accounts may be unable to read
for uid, seed in (60001, 101), (60002, 102), (60001, 103):
    child_pid = os.fork()
    if child_pid == 0:
        os.setgroups([60000])
        os.setgid(uid)
        os.setuid(uid)
        os.umask(0o077)
        try:
            run_workflow(shared_directory, seed)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    assert os.waitpid(child_pid, 0)[1] == 0
"""


def test_user_link_survives_server_restart_until_revoked(gallery):
    token = json.loads(run_cli("user", "add", gallery.path, "first", "--json").stdout)["token"]
    assert token.encode() not in read_directory_bytes(gallery.path)
    assert run_cli("user", "add", gallery.path, "FIRST").returncode == 2
    ghfr.Users(gallery).add("admin", "custodian")
    server_token_headers = {"Authorization": f"Bearer {TOKEN}"}
    for is_restarted in False, True:
        with run_server(gallery) as port, httpx.Client(trust_env=False, follow_redirects=True) as browser:
            base_url = browser.get(build_server_url(port, token)).url
            assert browser.get(base_url.join("api/info")).json()["user"] == "first"
            assert httpx.get(base_url.join("/api/info"), headers=server_token_headers, trust_env=False).is_error
            if is_restarted:
                assert run_cli("user", "remove", gallery.path, "First").returncode == 0
                assert browser.get(base_url.join("api/info")).json()["code"] == "locked"
    assert run_cli("user", "list", gallery.path).stdout.split()[3:5] == ["admin", "custodian"]


def test_apply_erasures_revokes_token_in_backup(gallery, tmp_path):
    tokens = [ghfr.Users(gallery).add(name) for name in ("first", "second")]
    gallery.backup(tmp_path / "backup")
    ghfr.Users(gallery).remove("first")
    restored_gallery = ghfr.Gallery(tmp_path / "backup")
    restored_gallery.apply_erasures(gallery.erasures())
    assert [bool(ghfr.Users(restored_gallery).find_by_token(token)) for token in tokens] == [False, True]


def test_examiner_role_cannot_change_gallery(gallery):
    examiner_token = ghfr.Users(gallery).add("first", "examiner")
    custodian_token = ghfr.Users(gallery).add("admin", "custodian")
    with run_server(gallery) as port:
        examiner = create_client(f"http://127.0.0.1:{port}", examiner_token)
        custodian = create_client(f"http://127.0.0.1:{port}", custodian_token)
        methods_by_path = examiner.get("/openapi.json").json()["paths"]
        initial_state = gallery.state
        custodian_routes = [
            (method, path)
            for path, methods in methods_by_path.items()
            for method in methods
            if method != "get" and not EXAMINER_WRITE_ROUTES.match(path)
        ]
        custodian_routes += [("get", f"/api/{name}") for name in ("backup", "erasures", "check")]
        assert len(custodian_routes) > 12
        for method, path in custodian_routes:
            assert examiner.request(method, re.sub("{.*}", "1", path)).json()["code"] == "forbidden"
        assert examiner.delete("/api/people", params={"subject": get_subject_id(100)}).status_code == 403
        assert gallery.state == initial_state
        assert examiner.post("/api/search", **build_upload_request(100, case="C-1")).json()["case"] == "C-1"
        assert custodian.delete("/api/people", params={"subject": get_subject_id(101)}).is_success
        assert custodian.get("/api/cases/1/probes/1/file").content == encode_png(100)
    web_entries = [entry for entry in gallery.log(since="2000-01-01") if entry["interface"] == "web"]
    web_actions = {(entry["user"], entry["action"]) for entry in web_entries}
    assert {("first", "search"), ("admin", "remove"), ("admin", "case read")} <= web_actions


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() != 0, reason="needs root, to act as two accounts")
def test_two_system_accounts_share_gallery_through_group(gallery, model):
    with tempfile.TemporaryDirectory() as parent_directory:
        Path(parent_directory).chmod(0o755)
        shared_gallery = ghfr.Gallery(Path(parent_directory, "shared"), model)
        shared_gallery.enroll(map(make_picture, range(100, 106)))
        subprocess.run(["chgrp", "-R", "60000", shared_gallery.path], check=True)
        subprocess.run(["chmod", "-R", "g+rwX", shared_gallery.path], check=True)
        command = [sys.executable, "-c", SHARED_GALLERY_SCRIPT, gallery.path, shared_gallery.path]
        subprocess.run(command, cwd=REPOSITORY_ROOT / "tests", env=os.environ | {"GHFR_THREADS": "1"}, check=True)
        searches = ghfr.Cases(shared_gallery).open("shared").read().searches
        assert [search.user for search in searches] == ["60001", "60002", "60001"]
        assert not any(path.stat().st_mode & 0o007 for path in shared_gallery.path.rglob("*"))
