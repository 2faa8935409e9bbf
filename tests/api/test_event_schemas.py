import pytest
from jsonschema import Draft202012Validator

from midflight.types.events import EVENT_DATA
from tests.support.api import ok
from tests.support.sessions import scripted


@pytest.fixture
def cluster(single_cluster):
    return single_cluster


def test_the_spec_types_each_events_data_and_allows_cut_and_later_ones(api):
    components = ok(api.get("/openapi.json"))["components"]
    assert set(components["schemas"]["KnownEvent"]["discriminator"]["mapping"]) == set(EVENT_DATA)
    schema = Draft202012Validator({"$ref": "#/components/schemas/Event", "components": components})

    session, _ = scripted(api)
    turn = api.prompt(session, "write note.txt")
    api.answer(api.wait_approval(session))
    api.wait_turn(turn)
    api.configure(session, model="large")
    api.close_session(session)
    events = api.events(session)
    assert len({event["type"] for event in events}) >= 8
    for event in events:
        schema.validate(event)
        emptied = {**event, "data": {}}
        assert not schema.is_valid(emptied)
        schema.validate({**emptied, "truncated": True})
        schema.validate({**emptied, "type": "later.kind"})
