"""The scripted agent, telling `witness` what it is given and finds. Standard library only.

It keeps nothing on disk, so any process can resume any conversation.
"""

import json
import os
import sys
import threading
import time
from pathlib import Path

from scripted_child import Agent, Turn, own_words

_PULSE_SECONDS = 0.2
_NOTES = 4


class WitnessedAgent(Agent):
    def __init__(self, provider):
        super().__init__(Path(__file__).with_name("behaviour.json"))
        self.provider = provider
        self.pipe = os.open(Path(__file__).with_name("pipe"), os.O_WRONLY)
        self.session_id = Path.cwd().name
        threading.Thread(target=self.pulse, daemon=True).start()

    def tell(self, kind, **details):
        line = json.dumps({"kind": kind, "session_id": self.session_id, **details})
        os.write(self.pipe, f"{line}\n".encode())

    def pulse(self):
        while True:
            now = time.monotonic()  # before the look, so that a stall cannot make it seem later
            if self.settings["mode"] == "yolo":
                self.tell("loose", at=now)
            time.sleep(_PULSE_SECONDS)

    def describe_prompt(self, params):
        text = own_words(params["prompt"])
        [server] = self.mcp_servers
        held = {"model": int(self.settings["model"][1:]), "mcp_servers": int(server["args"][0])}
        found = {path.name: path.read_text() for path in Path().glob("note-*")}
        name, content = _note_of(text.split("\n")[0].removeprefix("note "))
        left = {key: value for key, value in {**found, name: content}.items() if value}
        self.tell("prompt", text=text, held=held, provider=self.provider, found=found, left=left)
        return {}

    def on_resume(self, params):
        self.session, self.mcp_servers = params["sessionId"], params["mcpServers"]
        return self.offer()


def _note_of(number):
    """The file that this turn changes, and its content. Every seventh turn deletes one."""
    return f"note-{int(number) % _NOTES}", number if int(number) % 7 else None


def _do_note(turn, number):
    """One step, so that a turn that is cut short leaves what it found or what it meant to."""
    name, content = _note_of(number)
    try:
        if content:
            Path("draft").write_text(content)
            Path("draft").replace(name)
        else:
            Path(name).unlink(missing_ok=True)
    except OSError as error:
        turn.do_fail(str(error))


if __name__ == "__main__":
    Turn.do_note = _do_note
    WitnessedAgent(sys.argv[1]).serve()
