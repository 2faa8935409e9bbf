"""A catalog belongs to the credential that it was probed with."""

import json
import uuid

import pytest

from midflight_shared.rules.keys import KEYS
from tests.support.api import ok
from tests.support.cluster import Cluster
from tests.support.scripted_agent import ScriptedAgent
from tests.support.sessions import problem

pytestmark = pytest.mark.slow

REJECTED = "sk-rejected-0123456789"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return ScriptedAgent(tmp_path_factory.mktemp("program"), rejected_keys=[REJECTED])


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def cluster(request, program, tmp_path_factory):
    providers = {
        "picky": program.definition(),
        "needy": program.definition(requires_model=True),
        "locked-out": program.definition(env={"SCRIPTED_API_KEY": REJECTED}),
    }
    with Cluster(tmp_path_factory.mktemp("catalogs"), request.param, providers=providers) as made:
        yield made


@pytest.fixture
def rejected_session(api):
    ok(api.put("/v1/secrets/key", json={"value": REJECTED}))
    return api.create_session("picky", model="unchecked", api_key={"secret": "key"})


def test_a_key_that_a_program_repeats_is_neither_shown_nor_stored(cluster, api, rejected_session):
    member = cluster.client_as("member")
    hint = ok(member.get("/v1/providers/locked-out/models"))["login_hint"]
    assert "Invalid API key: [secret]" in hint
    own = {"session_id": rejected_session["id"]}
    assert "[secret]" in ok(api.get("/v1/providers/picky/models", params=own))["login_hint"]
    problem(member.get("/v1/providers/picky/models", params=own), 404, "session_not_found")
    assert REJECTED not in str([cluster.sql(f"SELECT * FROM {t}") for t in ("catalogs", "jobs")])


def test_one_keys_probe_is_not_everyones_catalog(cluster, api, rejected_session):
    body = {"provider": "picky", "config": {"model": "no-such-model"}}
    problem(cluster.client_as("member").post("/v1/sessions", json=body), 400, "invalid_config")
    ok(api.put("/v1/secrets/key", json={"value": "sk-accepted-0123456789"}))
    body["config"]["api_key"] = {"secret": "key"}
    problem(api.post("/v1/sessions", json=body), 400, "invalid_config")


def test_applying_a_file_with_no_model_again_keeps_the_default_of_its_day(api, program):
    name = f"agent-{uuid.uuid4().hex[:8]}"

    def apply(**config):
        body = {"agents": {name: {"provider": "needy", "config": config}}}
        return ok(api.post("/v1/apply", json=body))["items"][0]

    def default_becomes(model, other):
        program.behave(rejected_keys=[REJECTED], models={model: [], other: []})
        ok(api.get("/v1/providers/needy/models", params={"refresh": True}))

    default_becomes("small", "large")
    apply()
    session = api.create_session(agent=name)
    default_becomes("large", "small")
    assert (apply()["action"], apply()["revision"]) == ("unchanged", 1)
    api.run(session)
    assert program.prompts()[-1]["model"] == "small"
    # A model that the file named, and then dropped, is a change that was asked for.
    assert apply(model="small")["action"] == "unchanged"
    assert apply()["diff"] == {"model": {"before": "small", "after": "large"}}


def test_each_keys_type_is_published_for_clients_and_in_the_spec(api):
    keys = api.items("/v1/providers")[0]["keys"]
    types = {key: keys[key]["value_schema"]["type"] for key in ("model", "skills", "sandbox")}
    assert types == {"model": "string", "skills": "array", "sandbox": "boolean"}
    schemas = ok(api.get("/openapi.json"))["components"]["schemas"]
    described = schemas[schemas["Session"]["properties"]["config"]["$ref"].rpartition("/")[2]]
    assert list(described["properties"]) == list(KEYS), json.dumps(described)
