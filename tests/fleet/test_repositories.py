"""Registering repositories. No Git server is asked until a session runs."""

import uuid

import pytest

from tests.support.api import ok


@pytest.fixture
def name():
    return f"repo-{uuid.uuid4().hex[:8]}"


def test_an_admin_registers_replaces_and_deletes_a_repository(cluster, api, name):
    path, member = f"/v1/repositories/{name}", cluster.client_as("member")
    ok(api.put(path, json={"url": "/srv/one.git", "default_ref": "dev", "setup": "make"}))
    replaced = ok(api.put(path, json={"url": " git@git.invalid:team/two.git\n"}))

    assert replaced["url"] == "git@git.invalid:team/two.git"
    assert (replaced["default_ref"], replaced["branch_prefix"]) == (None, "midflight/")
    assert ok(member.get(path)) == replaced
    assert replaced in member.items("/v1/repositories")
    ok(member.put(path, json={"url": "/srv/mine.git"}), 403)
    ok(member.delete(path), 403)
    ok(api.delete(path), 204)
    assert ok(api.get(path), 404)["code"] == "repository_not_found"
    actions = [entry["action"] for entry in api.items("/v1/audit") if entry["target"] == name]
    assert sorted(actions) == ["repository.delete", "repository.set", "repository.set"]


def test_a_repository_stays_while_an_open_session_uses_it(api, name):
    path = f"/v1/repositories/{name}"
    ok(api.put(path, json={"url": "/srv/one.git", "default_ref": "dev", "branch_prefix": "bot-"}))
    session = ok(api.post("/v1/sessions", json={"provider": "demo", "repository": name}), 201)

    planned = {"name": name, "ref": "dev", "base": None, "branch": f"bot-{session['id']}"}
    assert session["repository"] == planned
    assert session["id"] in ok(api.delete(path), 409)["detail"]
    api.close_session(session)
    ok(api.delete(path), 204)


def test_bad_input_is_refused_by_name(single_cluster, name):
    api = single_cluster.api
    for field, value in [
        ("url", "relative/path"),
        ("url", "ext::true"),
        ("url", "--option=a:b"),
        ("url", "https://me:hunter22@git.invalid/a.git"),
        ("credential", {"secret": "never-set"}),
        ("default_ref", "a..b"),
        ("branch_prefix", ""),
        ("branch_prefix", "two words/"),
    ]:
        body = {"url": "/srv/one.git", field: value}
        detail = ok(api.put(f"/v1/repositories/{name}", json=body), 400)["detail"]
        assert field in detail
        assert "hunter22" not in detail

    ok(api.post("/v1/sessions", json={"provider": "demo", "repository": name}), 404)
    ok(api.post("/v1/sessions", json={"provider": "demo", "ref": "main"}), 400)


def test_a_repository_that_changed_since_it_was_read_is_not_replaced_or_deleted(api, name):
    path = f"/v1/repositories/{name}"
    read = {"If-Match": ok(api.put(path, json={"url": "/first.git"}))["etag"]}
    assert api.get(path).headers["ETag"] == read["If-Match"]

    ok(api.put(path, json={"url": "/second.git"}, headers=read))
    ok(api.put(path, json={"url": "/third.git"}, headers=read), 412)
    ok(api.delete(path, headers=read), 412)

    assert ok(api.get(path))["url"] == "/second.git"
