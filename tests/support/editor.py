"""An editor that starts `midflight acp`, on the npm package `@agentclientprotocol/sdk`."""

import itertools
import json
import subprocess
import tempfile
import threading
from collections import defaultdict
from pathlib import Path

from tests.support.cluster import MIDFLIGHT, clean_environment
from tests.support.programs import AGENTS, program, require
from tests.support.waiting import DEADLINE, eventually

SDK = AGENTS / "node_modules/@agentclientprotocol/sdk/dist/v1/stable/acp.js"


class Refused(Exception):
    def __init__(self, error):
        super().__init__(error["message"])
        self.code, self.data = error["code"], error.get("data")


def editor_on(url, token, home, *options, **capabilities):
    env = clean_environment(home, {"URL": url, "TOKEN": token})
    return Editor([MIDFLIGHT, "acp", *options], env, capabilities)


class Editor:
    """Leaving checks that the agent wrote only protocol, all of which the SDK took."""

    def __init__(self, argv, env, capabilities=None):
        require(SDK.exists(), "@agentclientprotocol/sdk")
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._process = subprocess.Popen(
            [program("node"), Path(__file__).with_suffix(".mjs"), SDK, *argv],
            env=env,
            cwd=env["HOME"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
        )
        self.heard = defaultdict(list)
        self._ids = itertools.count()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        self._capabilities = capabilities or {}

    def __enter__(self):
        self.call("initialize", protocolVersion=1, clientCapabilities=self._capabilities)
        return self

    def __exit__(self, failure, *_):
        self._process.stdin.close()
        code = self._process.wait(DEADLINE)
        self._reader.join(DEADLINE)
        self._log.seek(0)
        print(log := self._log.read())
        self._log.close()
        if not failure:
            assert code == 0 and "Traceback" not in log and "Error handling" not in log, log
            messages = [json.loads(line) for line in self.heard["line"]]
            assert {message["jsonrpc"] for message in messages} == {"2.0"}
            updates = [one for one in messages if one.get("method") == "session/update"]
            assert len(updates) == len(self.heard["update"])

    def send(self, **message):
        self._process.stdin.write(json.dumps(message).encode() + b"\n")
        self._process.stdin.flush()

    def begin(self, method, **params):
        """Returns a function that waits for the result."""
        self.send(id=(number := next(self._ids)), method=method, params=params)

        def result():
            replies = self.heard["reply"]
            [reply] = eventually(lambda: [r for r in replies if r["id"] == number], what=method)
            if "error" in reply:
                raise Refused(reply["error"])
            return reply["result"]

        return result

    def call(self, method, **params):
        return self.begin(method, **params)()

    def new(self, folder, servers=()):
        opened = self.call("session/new", cwd=str(folder), mcpServers=list(servers))
        return Thread(self, opened["sessionId"], opened)

    def load(self, session_id, folder, method="session/load"):
        thread = Thread(self, session_id, None, since=len(self.heard["update"]))
        thread.opened = self.call(method, sessionId=session_id, cwd=str(folder), mcpServers=[])
        return thread

    def _read(self):
        with self._process.stdout as lines:
            for line in lines:
                [(kind, what)] = json.loads(line).items()
                self.heard[kind].append(what)


class Thread:
    """One session, as the editor sees it."""

    def __init__(self, editor, session_id, opened, since=0):
        self.editor, self.id, self.opened = editor, session_id, opened
        self._since = since
        self._seen = 0

    def begin(self, *prompt):
        blocks = [{"type": "text", "text": one} if type(one) is str else one for one in prompt]
        result = self.editor.begin("session/prompt", sessionId=self.id, prompt=blocks)
        return lambda: result()["stopReason"]

    def run(self, *prompt):
        """What the reply added."""
        before = len(self.text)
        assert self.begin(*prompt)() == "end_turn"
        return self.text[before:]

    def cancel(self):
        self.editor.send(method="session/cancel", params={"sessionId": self.id})

    def choose(self, option, value):
        params = {"sessionId": self.id, "configId": option, "value": value}
        return current_values(self.editor.call("session/set_config_option", **params))

    def updates(self, *kinds):
        heard = self.editor.heard["update"][self._since :]
        updates = [one["update"] for one in heard if one["sessionId"] == self.id]
        return [update for update in updates if update["sessionUpdate"] in kinds]

    @property
    def chosen(self):
        return current_values([self.opened, *self.updates("config_option_update")][-1])

    @property
    def text(self):
        chunks = self.updates("agent_message_chunk")
        return "".join(chunk["content"]["text"] for chunk in chunks if "_meta" not in chunk)

    @property
    def remarks(self):
        chunks = self.updates("agent_message_chunk", "agent_thought_chunk")
        return "".join(chunk["content"]["text"] for chunk in chunks if "_meta" in chunk)

    def wait_remark(self, words):
        eventually(lambda: words in self.remarks, what=f"a remark with {words!r}")

    def wait_text(self, words):
        eventually(lambda: words in self.text, what=f"a reply with {words!r}")

    @property
    def requests(self):
        return [asked for asked in self.editor.heard["asked"] if asked["sessionId"] == self.id]

    def next_request(self):
        request = eventually(lambda: self.requests[self._seen :], what="a request")[0]
        self._seen += 1
        return request

    def reply(self, request, **result):
        self.editor.send(answer=request["number"], params=result)

    def press(self, request, kind_or_name):
        [button] = [o for o in request["options"] if kind_or_name in (o["kind"], o["name"])]
        self.reply(request, outcome={"outcome": "selected", "optionId": button["optionId"]})


def current_values(reply):
    return {option["id"]: option["currentValue"] for option in reply["configOptions"]}
