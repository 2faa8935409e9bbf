import pytest
from hypothesis import given
from hypothesis import strategies as st

from midflight_shared.fleet.rollouts.overlaps import without_loosening
from midflight_shared.fleet.rollouts.states import COMMAND_MOVES, Phase, status_of
from midflight_shared.rules.modes import DEFAULT_MODE, MODES, rank

modes = st.none() | st.sampled_from(MODES)
tools = st.none() | st.lists(st.sampled_from("ABCD"), unique=True)


@given(earlier=modes, current=modes, inherited=modes)
def test_an_automatic_rollback_ends_at_the_tighter_of_two_modes(earlier, current, inherited):
    agent = {"permission_mode": inherited} if inherited else {}
    restored = without_loosening("permission_mode", earlier, current, agent)
    ranks = [rank(mode or inherited or DEFAULT_MODE) for mode in (restored, earlier, current)]
    assert ranks[0] == min(ranks[1:])


@given(earlier=tools, current=tools)
def test_an_automatic_rollback_disables_the_tools_of_both_lists(earlier, current):
    restored = without_loosening("disabled_tools", earlier, current, {})
    assert set(restored or ()) == {*(earlier or ()), *(current or ())}
    if set(current or ()) <= set(earlier or ()):
        assert restored == earlier


@pytest.mark.parametrize(
    ("key", "earlier", "current", "inherited", "restored"),
    [
        ("sandbox", None, True, {}, True),
        ("sandbox", False, True, {}, True),
        ("sandbox", True, False, {}, True),
        ("sandbox", None, True, {"sandbox": True}, None),
        ("network", ["a.org", "b.org"], ["a.org"], {}, ["a.org"]),
        ("network", None, [], {"network": ["a.org"]}, []),
        ("network", None, ["a.org"], {}, None),
    ],
)
def test_an_automatic_rollback_opens_no_sandbox(key, earlier, current, inherited, restored):
    assert without_loosening(key, earlier, current, inherited) == restored


def test_nothing_leads_forward_from_a_rollback():
    for phase in (Phase.UNDOING, Phase.ROLLED_BACK):
        assert {moves.get(phase) for moves in COMMAND_MOVES.values()} == {None, Phase.UNDOING}


def test_users_see_five_statuses():
    seen = {status_of(phase, paused) for phase in Phase for paused in (False, True)}
    assert seen == {"running", "canary", "paused", "completed", "rolled_back"}
