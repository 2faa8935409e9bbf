"""Someone else's page, on an origin of its own, that calls the API."""

import threading
from contextlib import ExitStack
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import Error

from tests.support.cluster import ApiNode

USE_THE_API = """async ([url, token]) => {
  const call = (method, path, body, headers) => fetch(`${url}/v1${path}`, {
    method,
    body: JSON.stringify(body),
    headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json", ...headers },
  });
  const traceparent = `00-${"1".repeat(32)}-${"2".repeat(16)}-00`;
  const create = async () => {
    const headers = { "Idempotency-Key": "once", traceparent };
    return (await call("POST", "/sessions", { provider: "scripted" }, headers)).json();
  };
  await create();
  const session = `/sessions/${(await create()).id}`;
  const read = await call("GET", `${session}?colour=red`);
  const ifMatch = { "If-Match": read.headers.get("ETag") };
  const edit = () => call("PATCH", `${session}/config`, { model: "large" }, ifMatch);
  const [edited, stale] = [await edit(), await edit()];

  const stream = await call("GET", `${session}/events`, undefined, { "Last-Event-ID": "1" });
  await call("POST", `${session}/turns`, { prompt: "settings" });
  let events = "";
  for await (const text of stream.body.pipeThrough(new TextDecoderStream())) {
    if ((events += text).includes("turn.ended")) break;
  }
  const wrong = await call("GET", "/me", undefined, { Authorization: "Bearer wrong" });
  return {
    events,
    edited: edited.status,
    ignored: read.headers.get("Midflight-Ignored"),
    refusals: [(await stale.json()).code, (await wrong.json()).code],
  };
}"""


@pytest.fixture
def open_site(browser, tmp_path):
    """Each call serves an empty page on a new origin, and opens it."""
    (tmp_path / "index.html").write_text("<title>Elsewhere</title>")

    def open_one():
        handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
        site = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=site.serve_forever, args=[0.02], daemon=True).start()
        stack.callback(site.shutdown)
        page = stack.enter_context(browser.new_context()).new_page()
        page.goto(f"http://127.0.0.1:{site.server_port}")
        return page

    with ExitStack() as stack:
        yield open_one


def test_only_a_page_of_a_listed_origin_can_call_the_api(cluster, member, open_site):
    listed, other = open_site(), open_site()
    with ApiNode(cluster, "api-cors", {"CORS_ORIGINS": listed.url}) as node:
        for page, url in ((other, node.url), (listed, cluster.url)):
            with pytest.raises(Error, match="Failed to fetch"):
                page.evaluate(USE_THE_API, [url, member.token])
        assert member.items("/v1/sessions") == []
        seen = listed.evaluate(USE_THE_API, [node.url, member.token])

    assert len(member.items("/v1/sessions")) == 1
    events = seen.pop("events")
    assert "model=large" in events and "config.changed" not in events
    refusals = ["precondition_failed", "unauthorized"]
    assert seen == {"edited": 200, "ignored": "colour", "refusals": refusals}
