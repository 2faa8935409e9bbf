"""A program's questions, as a form, or as buttons in an editor that has no forms."""

from acp import schema

from midflight.acp.editor import Editor, Json
from midflight.errors import MidflightError
from midflight.types.turns import Question

Answers = dict[str, list[str]]


async def ask_questions(editor: Editor, call_id: str, questions: list[Question]) -> Answers | None:
    """Empty if the user declines to answer, and None if they only dismiss the questions."""
    if editor.capabilities.elicitation and editor.capabilities.elicitation.form:
        return await _ask_in_form(editor, questions)
    if unfit := next((one for one in questions if not one.options), None):
        raise MidflightError(f"This editor has no form for the question {unfit.question!r}.")
    answers = {}
    for question in questions:
        if not (chosen := await _ask_with_buttons(editor, call_id, question)):
            return None if chosen is None else {}
        answers[question.id] = chosen
    return answers


async def _ask_in_form(editor: Editor, questions: list[Question]) -> Answers | None:
    fields: Json = {}
    for number, question in enumerate(questions):
        if question.options:
            fields[f"choice{number}"] = _choice_field(question)
        title = "Another answer" if question.options else question.question
        fields[f"text{number}"] = {"type": "string", "title": title}
    form = {"sessionId": editor.session_id, "requestedSchema": {"properties": fields}}
    reply = await editor.connection.create_elicitation(
        message="\n".join(question.question for question in questions),
        mode=schema.ElicitationFormSessionMode.model_validate(form),
    )
    if isinstance(reply, schema.DeclineElicitationResponse):
        return {}
    if not isinstance(reply, schema.AcceptElicitationResponse):
        return None
    filled = reply.model_dump(mode="json")["content"] or {}
    answers = {}
    for number, question in enumerate(questions):
        chosen = filled.get(f"choice{number}")
        given = [filled.get(f"text{number}"), *(chosen if isinstance(chosen, list) else [chosen])]
        said = [str(one) for one in given if one] or ["(no answer)"]
        answers[question.id] = said if question.multiple else said[:1]
    return answers


def _choice_field(question: Question) -> Json:
    options = [
        {"const": one.label, "title": one.label, "description": one.description or None}
        for one in question.options
    ]
    if question.multiple:
        return {"type": "array", "title": question.question, "items": {"anyOf": options}}
    return {"type": "string", "title": question.question, "oneOf": options}


async def _ask_with_buttons(editor: Editor, call_id: str, question: Question) -> list[str] | None:
    labels = {str(number): one.label for number, one in enumerate(question.options)}
    buttons = [
        schema.PermissionOption(option_id=number, name=label, kind="allow_once")
        for number, label in labels.items()
    ]
    decline = schema.PermissionOption(option_id="deny", name="Do not answer", kind="reject_once")
    reply = await editor.connection.request_permission(
        session_id=editor.session_id,
        tool_call=schema.ToolCallUpdate(tool_call_id=call_id, title=question.question),
        options=[*buttons, decline],
    )
    pressed = getattr(reply.outcome, "option_id", None)
    if pressed in labels:
        return [labels[pressed]]
    return [] if pressed == decline.option_id else None
