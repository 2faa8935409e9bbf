from hypothesis import given
from hypothesis import strategies as st

from midflight_shared.operations.webhooks.line import pause_after
from midflight_shared.rules.subscriptions import names_event, selects

words = st.sampled_from(["a", "b"])
fields = dict.fromkeys(("agent", "provider", "created_by", "team"), words)
labels = st.dictionaries(words, words)


@given(
    st.fixed_dictionaries({**fields, "id": words, "labels": labels}),
    st.fixed_dictionaries(
        {}, optional={**fields, "ids": st.lists(words, min_size=1), "labels": labels}
    ),
)
def test_a_selector_matches_when_each_of_its_fields_does(session, selector):
    def matches(field, wanted):
        if field == "labels":
            return all(session["labels"].get(key) == value for key, value in wanted.items())
        return session["id"] in wanted if field == "ids" else session[field] == wanted

    assert selects(selector, session) == all(matches(*pair) for pair in selector.items())


def test_a_pattern_names_a_type_a_family_or_all():
    patterns = ["turn.ended", "turn.*", "*", "turn.started", "approval.*"]
    assert [names_event([one], "turn.ended") for one in patterns] == [True] * 3 + [False] * 2


def test_pauses_double_from_a_second_to_ten_minutes():
    assert [pause_after(failures) for failures in (1, 2, 3, 10, 11, 5000)] == [
        *(1, 2, 4, 512, 600, 600)
    ]
