"""The pure rules for text: framing, terminal safety and KEY=VALUE."""

import json
import unicodedata
from itertools import pairwise
from types import SimpleNamespace

import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st

from midflight.cli import patches
from midflight.cli.chat.conversation import as_prompt
from midflight.cli.chat.narration import Narrator
from midflight.cli.options import split_pairs
from midflight.cli.output import harmless, text
from midflight.client.events import Frames, SessionEvent
from midflight_shared.cluster.providers import describe_keys
from midflight_shared.rules.providers import claude
from midflight_shared.rules.providers.traits import Catalog

awkward_text = st.text(st.sampled_from("a\n\r\x1b\x9b\x85\u2028\u202e[]/:é") | st.characters())
any_json = st.recursive(
    st.none() | st.integers() | awkward_text,
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["text", "status"]), inner),
    max_leaves=4,
)


@given(st.lists(awkward_text), st.sampled_from(["\n", "\r\n"]), st.sets(st.integers(0, 300)))
def test_frames_survive_any_chunking(values, newline, cuts):
    frames = (f": beat\n\nid: 1\ndata: {json.dumps(v, ensure_ascii=False)}\n\n" for v in values)
    stream = "".join(frames).replace("\n", newline).encode(errors="surrogatepass")
    reader = Frames()
    chunks = [stream[start:end] for start, end in pairwise([0, *sorted(cuts), None])]
    assert [json.loads(frame) for chunk in chunks for frame in reader.feed(chunk)] == values


@given(awkward_text)
def test_no_control_character_reaches_a_terminal(untrusted):
    left = {c for c in harmless(untrusted) if unicodedata.category(c) in ("Cc", "Cs")}
    assert left <= {"\n", "\t"}
    assert "\u202e" not in harmless(untrusted)


def test_markup_and_ordinary_text_stay_as_they_are():
    words = "[bold]x[/red] :smile: 👩‍💻 שלום"
    assert (text(words).plain, text(words).spans) == (words, [])


@given(
    st.sampled_from(["plan", "tool_call", "tool_call_update", "agent_message_chunk"]),
    st.dictionaries(st.sampled_from(["entries", "title", "toolCallId", "content"]), any_json),
)
def test_an_update_of_any_shape_can_be_shown(kind, fields):
    data = {"sessionUpdate": kind, **fields}
    event = SessionEvent(id=1, type="update", turn_id=None, at=0, data=data)
    assert "\x1b" not in text(event.text, *Narrator().note(event)).plain


def parse_patch(words):
    provider = SimpleNamespace(keys=describe_keys(claude.TRAITS, Catalog()))
    return patches.parse_patch(split_pairs(words), [provider])


def test_a_key_decides_how_its_value_is_read():
    words = ["model=4", "instructions=[a]=b", "effort=null", "max_model_calls=3", "sandbox=True"]
    words += ["disabled_tools=Bash, Edit", 'skills=["a,b"]', 'api_key={"secret": "s"}']
    assert parse_patch(words) == {
        "model": "4",
        "instructions": "[a]=b",
        "effort": None,
        "max_model_calls": 3,
        "sandbox": True,
        "disabled_tools": ["Bash", "Edit"],
        "skills": ["a,b"],
        "api_key": {"secret": "s"},
    }


@pytest.mark.parametrize("words", [["model"], ["model=a", "model=b"], ["api_key=sk-hush"]])
def test_an_unclear_setting_is_refused_by_name(words):
    with pytest.raises(typer.BadParameter, match=words[0].partition("=")[0]) as raised:
        parse_patch(words)
    assert "hush" not in raised.value.message


def test_a_path_or_a_doubled_slash_is_a_prompt():
    lines = ["/model x", "/set workspace=/a/b", "/etc/hosts is odd", "//model"]
    assert [as_prompt(line) for line in lines] == [None, None, "/etc/hosts is odd", "/model"]
