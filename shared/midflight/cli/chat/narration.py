"""Events in words. What an agent sends may have any shape, so nothing here assumes one."""

from typing import Any

from midflight.cli.output import Part, shown
from midflight.cli.questions import describe_questions
from midflight.client.events import SessionEvent, text_of
from midflight.types.turns import Question

LONGEST_TOOL_INPUT = 2000
_PLAN_MARKS = {"completed": "✓", "in_progress": "▸"}


def prompt_text(prompt: str | list[dict[str, Any]]) -> str:
    if isinstance(prompt, str):
        return prompt
    return "\n".join(text_of(block) or f"[{block.get('type')}]" for block in prompt)


def describe_call(call: dict[str, Any]) -> str:
    """The title is the agent's claim; the input is what will run, so both are shown."""
    title = shown(call.get("title") or call.get("kind") or "a tool call", 200)
    given = call.get("rawInput")
    fields = given if isinstance(given, dict) else {"input": given} if given else {}
    lines = (f"  {shown(key)}: {shown(value, LONGEST_TOOL_INPUT)}" for key, value in fields.items())
    return "\n".join([title, *lines])


class Narrator:
    def __init__(self) -> None:
        self._prompts: dict[str | None, str] = {}
        self._tool_titles: dict[str, str] = {}
        self._plan: list[str] = []

    def prompt_started(self, event: SessionEvent) -> str | None:
        """A prompt belongs above its reply, so it is held until its turn starts or is dropped."""
        if event.type == "turn.queued":
            self._prompts[event.turn_id] = prompt_text(event.data["prompt"])
        elif event.type in ("turn.started", "turn.ended"):
            return self._prompts.pop(event.turn_id, None)
        return None

    def note(self, event: SessionEvent) -> list[Part]:
        """One remark on an event, or none."""
        data = event.data
        match event.type:
            case "update" if event.truncated:
                return [*self._note_update(data), (" … (cut: too long to store)", "yellow")]
            case "update":
                return self._note_update(data)
            case "turn.ended":
                return _note_ending(data)
            case "config.changed":
                before, after = data.get("previous", {}), data.get("values", {})
                moves = [f"{k}: {shown(before.get(k))} → {shown(v)}" for k, v in after.items()]
                words = "; ".join(moves) or ", ".join(data["keys"]) + " changed"
                return [(f"⇄ {words}", "magenta"), (f"  by {data['by']}", "dim")]
            case "config.reconciled" if data["verdict"] == "failed":
                return [(f"✗ The change was not confirmed: {data.get('reason')}", "red")]
            case "turn.steered":
                return [("↳ ", "bold green"), (prompt_text(data.get("prompt", "…")), "bold")]
            case "steer.undelivered":
                words = shown(prompt_text(data.get("prompt", "…")))
                return [(f"! Not delivered: {words}. {data.get('detail', '')}", "yellow")]
            case "approval.reused":
                return [("  allowed", "green"), (" (earlier, for the session)", "dim")]
            case "approval.requested" if data.get("questions"):
                questions = list(map(Question.model_validate, data["questions"]))
                return [("? ", "bold yellow"), describe_questions(questions)]
            case "approval.requested":
                return [("? Approval needed: ", "bold yellow"), describe_call(data["tool_call"])]
            case "approval.resolved":
                cause = f"by {data['by']}" if data.get("by") else data["cause"]
                allowed = data["decision"] == "allow"
                verdict = ("  allowed", "green") if allowed else ("  denied", "red")
                return [verdict, (f" ({cause})", "dim")]
            case "context.handed_over":
                told = f"{data['turns']} turn{'' if data['turns'] == 1 else 's'}"
                brief = ", in brief" if data["shortened"] else ""
                return [(f"⇄ {data['to']} was told of the {told} that it missed{brief}", "magenta")]
            case "turn.fell_back":
                taken = f"{data['to']['provider']} {data['to']['model']}"
                return [(f"! Going on with {taken}: {data['reason']}", "yellow")]
            case "context.lost":
                return [(f"! The agent lost its history: {data['reason']}", "yellow")]
            case "output.lost":
                return [(f"✗ Some of the reply was not stored: {data['reason']}", "red")]
            case "budget.warning":
                whose = f"team {data['team']}" if data["team"] else "the session"
                spent = f"${data['spent_usd']:,.2f} of the ${data['budget_usd']:,.2f}"
                return [(f"! {spent} that {whose} may spend is spent.", "yellow")]
            case "workspace.progress":
                return [(f"… {data['detail']}", "dim")]
            case "workspace.saved":
                files = f"{data['files']} file{'' if data['files'] == 1 else 's'}"
                return [(f"Saved {files} (+{data['added']} -{data['removed']})", "dim")]
            case "workspace.unsaved":
                return [(f"! Some changes are on one worker only: {data['reason']}", "yellow")]
            case "workspace.lost":
                return [(f"✗ The checkout could not be rebuilt: {data['reason']}", "red")]
            case "session.invalidated":
                return [(f"✗ The session is invalid: {data['reason']}", "red")]
            case "session.closed":
                return [("The session is closed.", "dim")]
        return [(f"! {event.notice}", "yellow")] if event.notice else []

    def _note_update(self, update: dict[str, Any]) -> list[Part]:
        kind, entries = update.get("sessionUpdate"), update.get("entries")
        if kind == "plan" and isinstance(entries, list):
            steps = [
                f"\n  {_PLAN_MARKS.get(str(step.get('status')), '·')} {step.get('content')}"
                for step in entries
                if isinstance(step, dict)
            ]
            news, self._plan = [step for step in steps if step not in self._plan], steps
            return [("Plan", "bold blue"), ("".join(news), "blue")] if news else []
        if kind not in ("tool_call", "tool_call_update"):
            return []
        call = str(update.get("toolCallId"))
        if update.get("title"):
            self._tool_titles[call] = shown(update["title"], 200)
        title = self._tool_titles.get(call, "tool call")
        if update.get("status") == "failed":
            return [("✗ ", "red"), (title, "dim")]
        if update.get("status") == "completed":
            return [("✓ ", "green"), (title, "dim")]
        return [("● ", "cyan"), title] if kind == "tool_call" else []


def _note_ending(ending: dict[str, Any]) -> list[Part]:
    status, stop_reason = ending["status"], ending.get("stop_reason")
    if status == "completed":
        early = stop_reason not in (None, "end_turn")
        return [(f"! The agent stopped early: {stop_reason}", "yellow")] if early else []
    why = ending.get("detail") or ending.get("reason")
    words = f"■ Turn {status}: {why}" if why not in (None, status) else f"■ Turn {status}."
    return [(words, "red" if status == "failed" else "yellow")]
