import json
import time

from midflight_shared.rules.keys import KEYS
from tests.support.api import ok
from tests.support.scripted_agent import ScriptedAgent
from tests.support.sessions import is_alive, patch, problem


def test_providers_say_how_each_key_is_applied(api):
    providers = {provider["name"]: provider for provider in api.items("/v1/providers")}
    assert {"claude", "codex", "demo", "scripted"} <= providers.keys()
    assert all(list(provider["keys"]) == list(KEYS) for provider in providers.values())
    assert providers["scripted"]["keys"]["model"]["applied"] == "hot"
    assert providers["codex"]["keys"]["model"]["applied"] == "turn"
    assert not providers["modeless"]["keys"]["permission_mode"]["supported"]
    assert not providers["absent"]["available"]
    assert [name for name, provider in providers.items() if provider["demo"]] == ["demo"]


def test_models_are_listed_with_their_efforts(api):
    efforts = {
        model["id"]: model["efforts"] for model in api.items("/v1/providers/scripted/models")
    }
    assert efforts == {"small": ["low", "medium"], "large": ["low", "medium", "high"], "plain": []}
    problem(api.get("/v1/providers/nobody/models"), 404, "provider_not_found")
    problem(api.post("/v1/sessions", json={"provider": "nobody"}), 400, "unknown_provider")


def test_models_are_paged_in_the_providers_order(api):
    path = "/v1/providers/scripted/models"
    first = ok(api.get(path, params={"limit": 2}))
    last = ok(api.get(path, params={"limit": 2, "after": first["next"]}))
    pages = [[model["id"] for model in page["items"]] for page in (first, last)]
    assert (pages, last["next"]) == ([["small", "large"], ["plain"]], None)
    problem(api.get(path, params={"after": "retired"}), 400, "invalid_request")


def test_the_catalog_is_cached_and_probed_again_before_a_refusal(make_cluster, tmp_path):
    agent = ScriptedAgent(tmp_path / "agent", models={"old": []})
    api = make_cluster(providers={"changing": agent.definition()}).api
    session = api.create_session("changing", model="old")
    api.configure(session, model="old")
    assert len(agent.starts()) == 1
    agent.behave(models={"old": [], "new": []})
    assert api.configure(session, model="new")["deferred"] == ["model"]
    assert api.configure(session, model="old", effort="low")["unsupported"] == ["effort"]


def test_a_probe_that_hangs_ends_with_its_process_and_stores_nothing(make_cluster, tmp_path):
    agent = ScriptedAgent(tmp_path / "agent", hang=["initialize"], stubborn=True)
    settings = {"PROBE_TIMEOUT_SECONDS": 2}
    api = make_cluster(providers={"mute": agent.definition()}, settings=settings).api
    session = api.create_session("mute")
    refusal = problem(patch(api, session, {"model": "large"}), 503, "provider_unavailable")
    assert "MIDFLIGHT_PROBE_TIMEOUT_SECONDS" in refusal["detail"]
    # One that is slow to start is ended before it has logged its id.
    assert [is_alive(pid) for pid in agent.pids()] in ([False], [])
    assert api.session(session)["overrides"] == {}


def test_a_modes_table_for_an_agent_with_no_modes_is_not_taken_at_its_word(cluster, api):
    session = api.create_session("scripted", model="small")
    keyless = "provider = 'scripted' AND credential = ''"  # other tests leave those of their keys
    [(stored,)] = cluster.sql(f"SELECT catalog FROM catalogs WHERE {keyless}")
    lacking = json.dumps({**json.loads(stored), "unsupported": {"permission_mode": "It has none"}})
    # As if just probed, or it could expire before the edit.
    update = f"UPDATE catalogs SET catalog = '{{}}', probed_at = {time.time()} WHERE {keyless}"
    cluster.sql(update.format(lacking))
    response = patch(api, session, {"permission_mode": "read_only"})
    cluster.sql(update.format(stored))
    problem(response, 400, "unsupported_config")
