"""What the real Codex sends after the model's API has rejected a request."""

import base64

import pytest

from midflight_workers.errors import ProviderError
from tests.support.model_server import CallTool, Fail, Say
from tests.support.responses_api import PIXEL

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


async def fail(codex, *steps, prompt="go"):
    with pytest.raises(ProviderError):
        await codex.once(*steps, prompt=prompt)


def dropped(codex):
    return [detail for code, detail in codex.host.notices if code == "content_dropped"]


async def test_a_rejected_image_that_a_tool_returned_is_not_sent_again(codex):
    codex.workspace.mkdir()
    (codex.workspace / "a.png").write_bytes(base64.b64decode(PIXEL))
    await fail(codex, CallTool("view_image", {"path": "a.png"}), Fail(413), prompt="look at it")
    assert "data:image" in codex.models.turn_requests[-1].text
    request = await codex.once()
    assert ("data:image" in request.text, "look at it" in request.text) == (False, True)
    assert (len(dropped(codex)), codex.host.lost) == (1, [])


async def test_a_prompt_that_the_api_blames_is_not_sent_again(codex):
    await codex.once(Say("first reply"), prompt="first prompt")
    await fail(codex, Fail(400, "Invalid prompt: flagged"), prompt="risqué")
    request = await codex.once()
    said = ("first prompt", "first reply", "risqué")
    assert [text in request.text for text in said] == [True, True, False]
    assert (len(dropped(codex)), codex.host.lost) == (1, [])


async def test_a_prompt_outlives_an_outage_and_one_unexplained_rejection_but_not_two(codex):
    await fail(codex, Fail(500), prompt="first prompt")
    assert "first prompt" in (await codex.once()).text
    await fail(codex, Fail(400), prompt="second prompt")
    assert not dropped(codex)
    await fail(codex, Fail(400))
    assert "second prompt" in codex.models.turn_requests[-1].text
    assert "second prompt" not in (await codex.once()).text
