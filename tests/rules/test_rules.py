import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from midflight.types import Model
from midflight_shared.errors import InvalidConfig
from midflight_shared.rules.buckets import Outcome, sort_into_buckets
from midflight_shared.rules.catalog import catalog_problems
from midflight_shared.rules.derive import ceiling_mid_turn, derive
from midflight_shared.rules.keys import MODE_LIMIT, check_patch, differing, patched
from midflight_shared.rules.limits import Limits
from midflight_shared.rules.modes import MODES, rank
from midflight_shared.rules.permissions import permissions
from midflight_shared.rules.providers import BUILT_IN, traits_of
from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_shared.rules.providers.traits import Catalog
from midflight_shared.rules.verdicts import Activity, Verdict, plan
from midflight_shared.sessions.edits import why_overruled

PROVIDERS = [
    *map(traits_of, BUILT_IN.values()),
    traits_of(ProviderDefinition(kind="acp", command=["x"])),
    traits_of(ProviderDefinition(kind="acp", command=["x"], modes={"auto": "a"})),
]
CLAUDE = traits_of(BUILT_IN["claude"])

modes = st.sampled_from(MODES)
tools = st.lists(st.sampled_from(["Bash", "Edit", "Read"]))
VALUES = {
    "model": st.sampled_from(["a", " b "]),
    "effort": st.just("high"),
    "permission_mode": modes | st.sampled_from(["plan", "yolo"]),
    "disabled_tools": tools,
    "instructions": st.just("Be brief."),
    "max_model_calls": st.integers(1, 3),
    "api_key": st.just({"secret": "k"}),
}


def patches(values):
    return st.fixed_dictionaries({}, optional={key: st.none() | v for key, v in values.items()})


edits = st.one_of(
    st.tuples(st.just("session"), patches(VALUES)),
    st.tuples(st.just("agent"), patches({**VALUES, MODE_LIMIT: modes})),
    st.tuples(st.just("policy"), st.builds(Limits, st.none() | modes, tools.map(tuple))),
)
activities = st.builds(Activity, st.booleans(), st.booleans(), st.booleans())


def assert_within(config, *all_limits):
    for limits in all_limits:
        if limits.mode and limits.mode != "full_access":
            assert rank(config.get("permission_mode")) <= rank(limits.mode)
        assert set(limits.tools) <= set(config.get("disabled_tools", ()))


@settings(max_examples=300)
@given(
    st.sampled_from(PROVIDERS), st.lists(st.tuples(edits, activities, st.booleans()), max_size=8)
)
def test_each_key_lands_in_one_bucket_and_no_limit_is_exceeded(traits, steps):
    layers, policy, held = {"agent": {}, "session": {}}, Limits(), None
    for (target, edit), activity, agent_obeys in steps:
        if target == "policy":
            policy = edit
        else:
            try:
                patch = check_patch(edit, traits)
            except InvalidConfig:
                continue
            layers[target] = patched(layers[target], patch.accepted)
        derived = derive(traits, layers["agent"], layers["session"], policy, "/own")
        if derived.problem:
            held = None
            continue
        desired = derived.config
        assert_within(desired, policy, Limits.of_agent(layers["agent"]))

        held, outcome = reconciled(traits, desired, held or desired, activity, agent_obeys)
        if held and activity.busy:
            assert_within(held, policy, Limits.of_agent(layers["agent"]))
        if target == "session":
            buckets = sort_into_buckets(patch, outcome, traits.keys, {})
            landed = buckets.applied + buckets.deferred + buckets.unsupported + buckets.failed
            assert sorted(landed) == sorted(edit)
            assert all(held.get(key) == desired.get(key) for key in buckets.applied)
            assert set(buckets.reasons) == set(landed) - set(buckets.applied)


def reconciled(traits, desired, held, activity, agent_obeys):
    """What a process holds after the plan is carried out, or None if it is gone."""
    steps = plan(
        desired=desired,
        ceiling=permissions(desired),
        held=held,
        support=traits.keys,
        timing={},
        activity=activity,
    )
    if steps.verdict is Verdict.FAILED or (steps.tighten and not agent_obeys):
        return None, Outcome(failed=list(steps.tighten), reasons=dict.fromkeys(steps.tighten, "no"))
    if steps.close:
        return None, Outcome()
    held = patched(held, steps.tighten | steps.change) if agent_obeys else held
    return held, Outcome(live=True, pending=differing(desired, held))


@given(before=modes, after=modes, limit=modes, when=st.sampled_from(["auto", "now", "next_turn"]))
def test_no_timing_postpones_a_limit(before, after, limit, when):
    limits = Limits(limit, ("Bash",))
    timing = dict.fromkeys(("permission_mode", "disabled_tools"), when)
    desired, previous = {"permission_mode": after}, {"permission_mode": before}
    assert_within(ceiling_mid_turn(desired, previous, timing, limits, CLAUDE), limits)


@pytest.mark.parametrize(
    ("spelling", "mode"),
    [
        ("plan", "read_only"),
        ("Read-Only", "read_only"),
        ("default", "ask"),
        ("acceptEdits", "accept_edits"),
        ("workspaceWrite", "accept_edits"),
        (" yolo ", "full_access"),
    ],
)
def test_providers_spellings_of_modes_are_stored_as_ours(spelling, mode):
    assert check_patch({"permission_mode": spelling}, CLAUDE).accepted == {"permission_mode": mode}


def test_an_override_adds_to_the_agents_disabled_tools():
    agent, session = {"model": "m", "disabled_tools": ["A"]}, {"disabled_tools": ["B"]}
    config = derive(CLAUDE, agent, session, Limits(tools=("C",)), "/own").config
    assert config["disabled_tools"] == ["A", "B", "C"]


MODELS = [Model(id="a", efforts=["low"]), Model(id="b", efforts=["low", "high"])]


@pytest.mark.parametrize(
    ("config", "touched", "unlisted", "invalid"),
    [
        ({"model": "b", "effort": "high"}, ["effort"], False, []),
        ({"model": "a", "effort": "high"}, ["model"], False, ["effort"]),
        ({"effort": "high"}, ["effort"], False, ["effort"]),
        ({"model": "c"}, ["model"], False, ["model"]),
        ({"model": "c", "effort": "high"}, ["model"], True, []),
        ({"model": "c", "effort": "max"}, ["model"], True, ["effort"]),
        ({"model": "gone", "small_model": "a"}, ["small_model"], False, []),
    ],
)
def test_effort_is_judged_by_the_model(config, touched, unlisted, invalid):
    catalog = Catalog(models=MODELS, default_model="a", accepts_unlisted=unlisted)
    assert list(catalog_problems(config, touched, catalog)) == invalid


def test_enabling_tools_that_a_limit_disables_is_never_reported_as_done():
    held = {"disabled_tools": ["Bash"]}
    assert "Bash" in why_overruled("disabled_tools", [], held, held)
    assert why_overruled("disabled_tools", ["Bash"], held, held) is None
