import pytest
from hypothesis import given
from hypothesis import strategies as st

from midflight_shared.rules.modes import MODES, rank
from midflight_shared.rules.permissions import tightening
from midflight_shared.rules.providers.traits import KeySupport
from midflight_shared.rules.states import IllegalMove, TurnStatus, check_move
from midflight_shared.rules.verdicts import Activity, Plan, Verdict, drift, plan

HOT = KeySupport("hot", "", mid_turn=True)
TURN = KeySupport("turn", "")
REBUILD = KeySupport("rebuild", "")
TOLD = {"model": HOT, "permission_mode": HOT, "disabled_tools": HOT, "instructions": REBUILD}
CARRIED = {**TOLD, "model": TURN, "permission_mode": TURN}

IDLE, PROMPTED = Activity(), Activity(prompted=True)
RUNNING, BACKGROUND = Activity(running=True), Activity(background=True)

HELD = {"model": "a", "permission_mode": "ask"}
MODEL, TEXT = {"model": "b"}, {"instructions": "new"}
TIGHT, LOOSE = {"permission_mode": "read_only"}, {"permission_mode": "full_access"}
TOOL = {"disabled_tools": ["Bash"]}

CURRENT = Plan(Verdict.CURRENT)
CLOSE = Plan(Verdict.REBUILD, close=True)
WAIT = Plan(Verdict.REBUILD)


def patched(change=None, tighten=None):
    return Plan(Verdict.PATCHED, tighten or {}, change or {})


@pytest.mark.parametrize(
    ("support", "edit", "activity", "options", "expected"),
    [
        (TOLD, {}, IDLE, {}, CURRENT),
        (TOLD, {}, RUNNING, {}, CURRENT),
        (TOLD, MODEL, IDLE, {}, patched(MODEL)),
        (TOLD, {"model": None}, IDLE, {}, patched({"model": None})),
        (TOLD, MODEL, BACKGROUND, {}, patched(MODEL)),
        (TOLD, MODEL, RUNNING, {}, CURRENT),
        (TOLD, MODEL, RUNNING, {"timing": {"model": "now"}}, patched(MODEL)),
        (TOLD, LOOSE, RUNNING, {}, CURRENT),
        (TOLD, TIGHT, RUNNING, {}, patched(tighten=TIGHT)),
        (TOLD, TOOL, RUNNING, {}, patched(tighten=TOOL)),
        (TOLD, TIGHT, RUNNING, {"ceiling": HELD}, CURRENT),
        (TOLD, TEXT, IDLE, {}, CLOSE),
        (TOLD, TEXT | MODEL, PROMPTED, {}, CLOSE),
        (TOLD, TEXT, RUNNING, {"timing": {"instructions": "now"}}, WAIT),
        (TOLD, TEXT, BACKGROUND, {}, WAIT),
        (TOLD, TEXT | TIGHT, RUNNING, {}, Plan(Verdict.REBUILD, TIGHT)),
        (TOLD, {}, IDLE, {"outdated": True}, CLOSE),
        (TOLD, {}, RUNNING, {"outdated": True}, WAIT),
        (TOLD, MODEL, IDLE, {"stale": True}, CLOSE),
        (TOLD, MODEL, BACKGROUND, {"stale": True}, WAIT),
        (TOLD, TIGHT, RUNNING, {"stale": True}, Plan(Verdict.REBUILD, TIGHT)),
        (CARRIED, MODEL, IDLE, {}, CURRENT),
        (CARRIED, MODEL | TIGHT, PROMPTED, {}, patched(MODEL | TIGHT)),
        (CARRIED, MODEL, RUNNING, {"timing": {"model": "now"}}, CURRENT),
        (CARRIED, TIGHT, IDLE, {}, CURRENT),
        (CARRIED, TIGHT, RUNNING, {}, Plan(Verdict.FAILED, TIGHT)),
        (CARRIED, TIGHT, BACKGROUND, {}, Plan(Verdict.FAILED, TIGHT)),
    ],
)
def test_the_verdict_table(support, edit, activity, options, expected):
    desired = {key: value for key, value in (HELD | edit).items() if value is not None}
    options = {"ceiling": desired, "timing": {}, **options}
    assert (
        plan(desired=desired, held=HELD, support=support, activity=activity, **options) == expected
    )


permissions = st.fixed_dictionaries(
    {
        "permission_mode": st.sampled_from(MODES),
        "disabled_tools": st.lists(st.sampled_from("abcd"), unique=True),
    }
)


@given(held=permissions, ceiling=permissions)
def test_a_tightening_reaches_the_ceiling_and_loosens_nothing(held, ceiling):
    after = held | tightening(held, ceiling)
    modes = (held["permission_mode"], ceiling["permission_mode"])
    assert rank(after["permission_mode"]) == min(map(rank, modes))
    assert set(after["disabled_tools"]) == {*held["disabled_tools"], *ceiling["disabled_tools"]}
    assert tightening(after, ceiling) == {}


def test_a_mode_that_we_do_not_know_is_tightened():
    assert tightening({"permission_mode": "anything-goes"}, LOOSE) == LOOSE


def test_a_rotated_secret_is_drift():
    config = {"api_key": {"secret": "k"}}
    assert drift(config, {"k": 2}, config, {"k": 1}) == ["api_key"]
    assert drift(config, {"k": 2}, config, {"k": 2}) == []


@pytest.mark.parametrize("ended", ["completed", "interrupted", "failed", "cancelled"])
@pytest.mark.parametrize("target", TurnStatus)
def test_a_turn_that_has_ended_never_moves(ended, target):
    with pytest.raises(IllegalMove):
        check_move(ended, target)
