import uuid
from contextlib import ExitStack

import pytest

from tests.support.receiver import Receiver


@pytest.fixture
def labels():
    """They set a test's sessions apart from the rest of a shared cluster's."""
    return {"test": uuid.uuid4().hex}


@pytest.fixture
def receive(api, labels):
    """Registers a webhook for this test's sessions, until the test ends."""
    with ExitStack() as stack:
        yield lambda *events, selector=None: stack.enter_context(
            Receiver(api, list(events), selector or {"labels": labels})
        )


@pytest.fixture
def session(api, labels):
    created = api.create_session("scripted", labels=labels)
    yield created
    api.delete(f"/v1/sessions/{created['id']}")
