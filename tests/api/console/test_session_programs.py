"""The session page with the real Claude Code and Codex, judged by what their model receives."""

import json
import re

from playwright.sync_api import expect

from tests.api.console.pages import button, field, region, transcript
from tests.real.conftest import model_server, open_chat, program, source, steady  # noqa: F401
from tests.real.test_answers import question
from tests.support.model_server import Say


def paste_image(control):
    """Pastes a red PNG, as from a screenshot tool."""
    control.evaluate(
        """async (control) => {
            const canvas = new OffscreenCanvas(32, 32);
            Object.assign(canvas.getContext("2d"), { fillStyle: "red" }).fillRect(0, 0, 32, 32);
            const clipboardData = new DataTransfer();
            const png = await canvas.convertToBlob();
            clipboardData.items.add(new File([png], "image.png", { type: png.type }));
            control.dispatchEvent(new ClipboardEvent("paste", { clipboardData, cancelable: true }));
        }"""
    )


def test_a_turn_is_steered_asked_denied_and_shown_an_image(visit, open_chat, program):  # noqa: F811
    chat = open_chat(permission_mode="ask", questions=True)
    page = visit(chat.api, f"/sessions/{chat.id}")
    turn = chat.begin(question(program), program.asking_shell("touch made"), Say("painted"))

    asked = region(page, "Question")
    button(asked, "Answer").click()
    expect(page.get_by_text("“Which paint?” has no answer yet.")).to_be_visible()
    field(asked, "Another answer").fill("pale-green")
    field(asked, "Blue Cold").check()
    button(asked, "Answer").click()
    expect(transcript(page)).to_contain_text("Which paint? Blue by")

    # While a person is asked, since Codex may drop a model call that a steer finds under way.
    card = region(page, "Approval")
    expect(card).to_be_visible()
    prompt = field(page, "Prompt")
    prompt.fill("use-a-roller")
    prompt.press("Control+Enter")
    expect(transcript(page)).to_contain_text("Steereduse-a-roller")
    prompt.fill("what-is-this")
    paste_image(prompt)
    expect(field(page, "Attachments")).to_contain_text("image.png")
    button(page, "Queue").click()

    card.get_by_text("Add a message").click()
    field(card, "Message for the agent").fill("mind-the-step")
    button(card, "Deny").click()

    assert chat.finish(turn)["final_text"] == "painted"
    expect(transcript(page)).to_contain_text(re.compile("what-is-this.*image/png.*Completed", re.S))
    steered, with_image = chat.models.turn_requests[-2:]
    said = [steered.text.count(words) for words in ("use-a-roller", "what-is-this", "pale-green")]
    assert said == [1, 0, 0]
    assert "mind-the-step" in steered.text
    assert "what-is-this" in with_image.text
    assert "iVBORw0KGgo" in json.dumps(with_image.body)  # how every PNG begins, in base64
    assert "made" not in chat.files
