import signal
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import jwt
import pytest

from midflight_shared.errors import StartupError
from midflight_shared.operator_file import read_operator_file
from tests.support.api import ok
from tests.support.cluster import Cluster, to_toml
from tests.support.issuer import AUDIENCE, Issuer, new_key
from tests.support.sessions import problem
from tests.support.waiting import eventually

KEYS = "/jwks"


@pytest.fixture(scope="module")
def issuer(tmp_path_factory):
    with Issuer(tmp_path_factory.mktemp("issuer")) as issuer:
        yield issuer


@pytest.fixture(scope="module")
def signing_cluster(tmp_path_factory, issuer):
    file = {"oidc": issuer.table(AUDIENCE)}
    with Cluster(tmp_path_factory.mktemp("sign-in"), file=file) as cluster:
        ok(cluster.api.put("/v1/teams/web", json={}))
        yield cluster


@pytest.fixture
def sign_in(signing_cluster, issuer):
    """A client of a person in these groups."""
    return lambda *groups, **claims: signing_cluster.client(
        issuer.token(issuer.person(*groups, **claims))
    )


def me(client):
    return ok(client.get("/v1/me"))


def resigned(token, key, kid=None, **changes):
    claims = {**jwt.decode(token, options={"verify_signature": False}), **changes}
    claims = {name: value for name, value in claims.items() if value is not None}
    return jwt.encode(claims, jwt.PyJWK(key).key, "RS256", {"kid": kid or key["kid"]})


@pytest.mark.slow
class TestWithAnIssuer:
    def test_a_person_works_in_the_role_and_team_of_their_group(self, sign_in):
        member, lead = sign_in("web", email="Ana@Example.com"), sign_in("web-leads")
        session = member.create_session("demo")
        assert member.run(session)["status"] == "completed"
        assert (session["created_by"], session["team"]) == ("oidc:ana@example.com", "web")
        assert lead.session(session)["id"] == session["id"]
        assert sign_in("staff").items("/v1/sessions") == []
        problem(member.get("/v1/sign-ins"), 403, "forbidden")

    def test_the_first_group_in_the_operators_file_decides(self, sign_in):
        assert me(sign_in("staff", "other", "operators"))["role"] == "admin"
        assert me(sign_in("staff", "web"))["team"] == "web"

    def test_no_mapped_group_or_a_missing_team_gives_nothing(self, sign_in, signing_cluster):
        before = signing_cluster.api.items("/v1/sign-ins")
        for groups in ([], ["visitors", "operators-emeriti"], [{"name": "operators"}]):
            problem(sign_in(*groups).get("/v1/sessions"), 403, "no_mapped_group")
        problem(sign_in("disbanded").get("/v1/sessions"), 403, "unknown_team")
        assert signing_cluster.api.items("/v1/sign-ins") == before

    def test_a_name_gives_nobody_anothers_sessions(self, sign_in, signing_cluster):
        token = signing_cluster.client_as("member", "bo@example.com")
        first = sign_in("staff", subject="first", email="bo@example.com")
        second = sign_in("staff", subject="second", email="bo@example.com")
        owned = [client.create_session("demo")["id"] for client in (token, first, second)]
        first = sign_in("staff", subject="first", email="renamed@example.com")
        third = sign_in("staff", subject="third", email="bo@example.com")

        seen = [[s["id"] for s in c.items("/v1/sessions")] for c in (token, first, second, third)]
        assert seen == [*([session] for session in owned), []]
        taking = {"name": me(first)["name"], "role": "member"}
        problem(signing_cluster.api.post("/v1/tokens", json=taking), 400, "invalid_request")

    def test_only_the_issuers_tokens_for_this_audience_are_taken(self, signing_cluster, issuer):
        subject = issuer.person("operators")
        good, key = issuer.token(subject), issuer.keys[0]
        claims = jwt.decode(good, options={"verify_signature": False})
        assert me(signing_cluster.client(resigned(good, key)))["role"] == "admin"
        refused = [
            (issuer.token(subject, "https://other.example"), "audience"),
            (resigned(good, key, iss="https://other.example"), "issuer"),
            (resigned(good, key, exp=None), "exp"),
            (resigned(good, key, nbf=time.time() + 600), "not yet"),
            (resigned(good, new_key(), key["kid"]), "Signature"),
            (jwt.encode(claims, None, "none", {"kid": key["kid"]}), "alg"),
            (jwt.encode(claims, key["n"], "HS256", {"kid": key["kid"]}), "alg"),
            ("not.a.token", "header"),
            ("mf_unknown", "unknown"),
        ]
        for token, cause in refused:
            response = signing_cluster.client(token).get("/v1/me")
            assert cause in problem(response, 401, "unauthorized")["detail"]

    def test_a_stream_ends_when_the_sign_in_expires(self, sign_in):
        session = sign_in("staff", subject="brief").create_session("demo")
        person = sign_in("staff", subject="brief", seconds=5)
        with person.follow(session) as stream:
            assert "session.closed" not in [event["type"] for event in stream]
        assert "expired" in problem(person.get("/v1/me"), 401, "unauthorized")["detail"]

    def test_a_revoked_person_stays_out_until_readmitted(self, sign_in, signing_cluster):
        person, admin = sign_in("staff", subject="leaver"), signing_cluster.api
        name = me(person)["name"]
        with person.follow(person.create_session("demo")) as stream:
            ok(admin.post(f"/v1/people/{name}/offboard"))
            list(stream)
        for client in (person, sign_in("staff", subject="leaver", email="new@example.com")):
            assert "revoked" in problem(client.get("/v1/me"), 401, "unauthorized")["detail"]
        assert name in signing_cluster.cli("sign-ins").stdout

        assert signing_cluster.cli("sign-ins", "readmit", name).returncode == 0
        assert me(person)["name"] == name
        problem(admin.post("/v1/sign-ins/nobody/readmit"), 404, "person_not_found")

    def test_unknown_keys_do_not_each_reach_the_issuer(self, signing_cluster, issuer):
        good, key = issuer.token(issuer.person("staff")), new_key()
        tokens = [resigned(good, key, f"key-{number}") for number in range(20)]
        before, began = issuer.requests(KEYS), time.monotonic()
        for token in tokens:
            response = signing_cluster.api.get(
                "/v1/me", headers={"Authorization": f"Bearer {token}"}
            )
            problem(response, 401, "unauthorized")
        assert issuer.requests(KEYS) - before <= 1 + (time.monotonic() - began) / 5

    def test_a_new_key_is_learnt_and_a_withdrawn_one_dropped(self, sign_in, issuer):
        earlier = sign_in("staff")
        me(earlier)
        issuer.use_keys(new_key())
        later = sign_in("staff")
        eventually(lambda: later.get("/v1/me").is_success)
        problem(earlier.get("/v1/me"), 401, "unauthorized")

    def test_a_silent_issuer_holds_up_only_its_own_calls(self, sign_in, signing_cluster, issuer):
        person, stranger = sign_in("staff"), signing_cluster.client(None)
        me(person)
        issuer.process.send_signal(signal.SIGSTOP)
        try:
            with ThreadPoolExecutor(20) as threads:
                renew = {"refresh_token": "any"}
                calls = [
                    threads.submit(stranger.post, "/sign-in/token", json=renew) for _ in range(20)
                ]
                eventually(lambda: any(call.done() for call in calls))  # those over the limit
                assert me(person) and me(signing_cluster.api)
                assert not all(call.done() for call in calls)
        finally:
            issuer.process.send_signal(signal.SIGCONT)
        for call in calls:
            problem(call.result(), 503, "issuer_unavailable")

    def test_a_node_starts_while_the_issuer_is_down(self, sign_in, signing_cluster, issuer):
        known = sign_in("staff")
        me(known)
        issuer.stop()
        node = signing_cluster.add_api()
        new = signing_cluster.client(known.token, node.url)
        assert me(known) and me(node.api)
        assert issuer.url in problem(new.get("/v1/me"), 503, "issuer_unavailable")["detail"]
        issuer.start()
        eventually(lambda: new.get("/v1/me").is_success)

    def test_a_code_is_redeemed_only_with_its_verifier(self, signing_cluster, issuer):
        stranger = signing_cluster.client(None)
        back = {"redirect_uri": "http://127.0.0.1/callback"}
        start = {**back, "state": "s", "code_challenge": "c" * 43}
        page = httpx.URL(ok(stranger.post("/sign-in/start", json=start))["url"])
        code = issuer.visit(page, issuer.person("staff")).params["code"]
        grant = {**back, "code": code, "code_verifier": "v" * 43}
        refused = problem(stranger.post("/sign-in/token", json=grant), 401, "unauthorized")
        assert "invalid_grant" in refused["detail"]
        problem(stranger.post("/sign-in/token", content="{"), 400, "invalid_request")


def test_a_cluster_without_an_issuer_says_so(single_cluster):
    stranger = single_cluster.client(None)
    assert ok(stranger.get("/sign-in")) == {"issuer": None}
    renewing = stranger.post("/sign-in/token", json={"refresh_token": "any"})
    assert "[oidc]" in problem(renewing, 404, "sign_in_not_set_up")["detail"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"issuer": "http://id.example.com"}, "oidc.issuer: must start with https"),
        ({"groups": {}}, "oidc.groups"),
        ({"groups": {"web": {"role": "owner"}}}, "oidc.groups.web.role"),
        ({"groups": {"web": {"role": "lead"}}}, "a lead needs a team"),
        ({"client_secret": "x"}, "oidc.client_secret"),
    ],
)
def test_a_mistake_in_the_table_is_named(tmp_path, change, cause):
    table = {
        "issuer": "https://id.example.com",
        "client_id": "c",
        "groups": {"a": {"role": "admin"}},
    }
    path = tmp_path / "midflight.toml"
    path.write_text(f"oidc = {to_toml(table | change)}")
    with pytest.raises(StartupError, match=cause):
        read_operator_file(path)
