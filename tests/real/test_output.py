"""Turns that must end with a value that fits a schema, on the real programs."""

import json

from tests.real.programs import CLAUDE, CODEX, on
from tests.support.api import ok
from tests.support.model_server import CallTool, Fail, Say

SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "properties": {"score": {"$ref": "#/$defs/small"}},
    "required": ["score"],
    "additionalProperties": False,
    "$defs": {"small": {"type": "integer", "maximum": 10}},
}


def ask(chat, *steps, schema=SCHEMA, prompt="rate it"):
    chat.models.script(*steps)
    body = {"prompt": prompt, "output_schema": schema}
    return chat.api.wait_turn(ok(chat.api.post(f"/v1/sessions/{chat.id}/turns", json=body), 202))


def answer(program, value):
    return CallTool("StructuredOutput", value) if program is CLAUDE else Say(json.dumps(value))


def enforced(request):
    """The schema that the program's own mechanism gave the model."""
    tools = {tool.get("name"): tool.get("input_schema") for tool in request.body.get("tools", [])}
    text_format = (request.body.get("text") or {}).get("format") or {}
    return tools.get("StructuredOutput") or text_format.get("schema")


def test_a_schema_holds_for_its_turn_alone_and_the_rest_carries_on(open_chat, program, tmp_path):
    (tmp_path / "rate").mkdir()
    (tmp_path / "rate/SKILL.md").write_text("---\nname: rate\ndescription: Rates.\n---\nRate it.")
    chat = open_chat(model=program.models[0], skills=[str(tmp_path / "rate")])
    chat.run(prompt="the-first-prompt")
    chat.edit(model=program.models[1], permission_mode="read_only")

    turn = ask(chat, answer(program, {"score": 7}))
    assert (turn["status"], turn["output"]) == ("completed", {"score": 7})
    assert enforced(chat.request)["required"] == ["score"]
    assert "the-first-prompt" in chat.request.text
    assert chat.request.model == program.models[1]

    after = chat.finish(chat.begin(Say("in prose")))
    assert (after["text"], after["output"], enforced(chat.request)) == ("in prose", None, None)
    assert "rate it" in chat.request.text
    assert chat.events("context.lost") == []


def test_a_value_that_does_not_fit_fails_the_turn(open_chat, program):
    turn = ask(open_chat(), *[answer(program, {"score": 11})] * 5)
    assert (turn["status"], turn["reason"], turn["output"]) == ("failed", "output_invalid", None)
    assert "score" in turn["detail"]


@on(CLAUDE)
def test_a_schema_that_no_tool_can_have_goes_in_the_prompt(open_chat):
    chat = open_chat()
    turn = ask(chat, Say("[1, 2]"), schema={"type": "array", "minItems": 2})
    assert (turn["output"], enforced(chat.request)) == ([1, 2], None)
    assert "minItems" in chat.request.text


@on(CODEX)
def test_a_schema_that_the_api_refuses_goes_in_a_prompt(open_chat):
    chat = open_chat()
    refusal = Fail(400, "Invalid schema for response_format 'codex_output_schema'")
    turn = ask(chat, refusal, Say('{"score": 1}'))
    assert (turn["output"], enforced(chat.request)) == ({"score": 1}, None)
    assert chat.request.text.count("rate it") == 1
    assert "maximum" in chat.request.text
    assert "schema_in_prompt" in [notice["code"] for notice in chat.events("session.notice")]
