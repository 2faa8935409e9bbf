import json
from itertools import pairwise
from urllib.parse import quote_plus

from hypothesis import given, settings
from hypothesis import strategies as st

from midflight_shared.rules.masking import MASK, Masker
from midflight_shared.store.frames import chunk_text
from midflight_workers.providers.masked_updates import UpdateMasker

SECRETS = ["sk-abab", "ababx"]
TOOL_CALL = {"sessionUpdate": "tool_call", "toolCallId": "1"}

texts = st.lists(st.sampled_from([*SECRETS, "s", "sk", "sk-ab", "ab", "x", " "])).map("".join)


def transcribe(*updates):
    passed = []
    masker = Masker(SECRETS)
    stream = UpdateMasker(lambda: masker, passed.append)
    for update in updates:
        stream.add(update)
    stream.flush()
    return "".join(chunk_text(update) or "" for update in passed), passed


def chunk(text):
    return {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}


def cut(text, data):
    cuts = sorted(data.draw(st.sets(st.integers(0, len(text)))) | {0, len(text)})
    return [chunk(text[start:end]) for start, end in pairwise(cuts)]


@settings(max_examples=300)
@given(texts, st.data())
def test_where_text_is_cut_makes_no_difference(text, data):
    said, _ = transcribe(*cut(text, data))
    assert said == Masker(SECRETS).mask(text)


@settings(max_examples=300)
@given(texts, st.data())
def test_tool_calls_between_the_chunks_let_no_secret_through(text, data):
    said, _ = transcribe(*(update for part in cut(text, data) for update in (part, TOOL_CALL)))
    assert not any(secret in said for secret in SECRETS)
    assert said == text or MASK in said


def test_a_word_that_ends_like_a_secret_begins_is_not_held_past_a_tool_call():
    _, updates = transcribe(chunk("Running the tests"), TOOL_CALL)
    assert updates[-1] == TOOL_CALL


def test_secrets_are_masked_anywhere_in_a_tool_call():
    _, [update] = transcribe({**TOOL_CALL, "rawOutput": {"sk-abab": ["key=sk-abab"]}})
    assert update["rawOutput"] == {MASK: [f"key={MASK}"]}


def test_a_secret_is_masked_where_it_is_quoted_as_json_or_in_a_url():
    secret = 'pa"ss/wörd'
    said = f"{json.dumps(secret)} ?key={quote_plus(secret)}"
    assert Masker([secret]).mask(said) == f'"{MASK}" ?key={MASK}'
