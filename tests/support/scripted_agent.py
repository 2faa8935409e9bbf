"""An ACP agent that does as it is told, for tests and benchmarks.

    agent = ScriptedAgent(tmp_path / "agent", refuse={"model": ["large"]})
    providers = {"scripted": agent.definition()}
    ...
    assert agent.prompts()[-1]["model"] == "small"

`definition()` alone gives a provider that keeps its files in each session's workspace, so that
sessions of a shared cluster behave and log apart: use `ScriptedAgent.of_workspace(path)` there.

It offers the models `small` (default; efforts low, medium), `large` (low, medium, high) and
`plain` (no efforts). The default effort is medium. It starts in the mode `default`; see `MODES`.
Each process starts from the defaults, as if it had forgotten its settings.

Behaviour, re-read whenever it changes. A KEY is model, effort or mode.

    start_delay=SECONDS         before answering `initialize`
    start_gate=PATH             likewise, until the file exists
    delay={METHOD: SECONDS}     METHOD: initialize, new, resume, load, set_config_option,
    hang=[METHOD]                   set_mode, prompt or cancel; a hung one is never acted on
    crash=[METHOD]              exit with status 3
    error={METHOD: CODE}        answer with this JSON-RPC error
    refuse={KEY: [VALUE]}       answer with an error; "*" stands for any value
    refuse_live={KEY: [VALUE]}  the same, but only once this process has had a prompt
    lie={KEY: [VALUE]}          acknowledge, but keep and report the old value
    lie_live={KEY: [VALUE]}
    hang_live={KEY: [VALUE]}    never answer, once this process has had a prompt
    failing_models=[MODEL]      accept the model, and fail every turn on it
    models={MODEL: [EFFORT]}    the first is the default; {} offers no model option
    accept_unknown=True         accept any model
    reset_effort=True           a model change resets the effort
    keep_settings=True          a resumed conversation has its last settings
    grouped=True                selects are grouped
    legacy=True                 `models` and `modes` fields, and no config options
    resume="resume"             or "load" (replays the history) or "none"
    bare_resume=True            the reply to a resume or a load lists no options
    rejected_keys=[KEY]         with such an API key, `session/new` fails and repeats the key
    login=True                  advertises a way to log in
    cost="carry"                the cumulative cost carries on in a new process, or "reset"s
    http_mcp=True, images=True  capabilities
    stubborn=True               ignore SIGTERM and the end of stdin
    log=False                   keep no log and no conversation

A turn uses `TURN_USAGE`. Each line of a prompt is a command; a prompt with none is echoed. A block
that starts with `<earlier-conversation` is only logged. A model whose id starts with `down` runs
the commands, and then fails as an overloaded vendor does.

    echo TEXT            chunks A|B|C        think TEXT        burst N [BYTES]
    trickle N RATE       N chunks, RATE a second, each with its number and the time of its write
    sleep SECONDS        wait PATH           (both end early, with the turn, on a cancel)
    write PATH [TEXT]    asks first, as the mode requires; says "wrote", "denied" or "read-only"
    ask [KIND,KIND]      asks in any mode, with these options; says the kind chosen
    settings             says "model=small effort=medium mode=default"
    history              says the earlier prompts, as a JSON list
    env                  says its environment, as a JSON object
    spell NAME           says one variable, a character to a chunk
    huge BYTES           junk                nasty (NUL and a lone surrogate)
    raw LINE             writes the line as it is
    switch KEY VALUE     changes a setting unasked, and announces it
    grandchild           starts one that ignores TERM, in a new session; says its pid
    crash [STDERR]       fail [MESSAGE]      stop REASON
"""

import json
import sys
from pathlib import Path

PROGRAM = Path(__file__).with_name("scripted_child.py")
WORKSPACE_FOLDER = ".scripted-agent"
MODES = {"read_only": "plan", "ask": "default", "accept_edits": "auto-edit", "full_access": "yolo"}
TURN_USAGE = {"input_tokens": 10, "output_tokens": 5, "cached_tokens": 2, "cost_usd": 0.25}


def definition(folder=WORKSPACE_FOLDER, **fields):
    """A `[providers.X]` table. `fields` override its own, such as `modes={}`."""
    return {
        "kind": "acp",
        "command": [sys.executable, "-I", "-S", str(PROGRAM), f"{folder}/behaviour.json"],
        "api_key_env": "SCRIPTED_API_KEY",
        "modes": MODES,
        **fields,
    }


class ScriptedAgent:
    def __init__(self, folder, **behaviour):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        if behaviour:
            self.behave(**behaviour)

    @classmethod
    def of_workspace(cls, workspace):
        return cls(Path(workspace) / WORKSPACE_FOLDER)

    def definition(self, **fields):
        return definition(self.folder, **fields)

    def behave(self, **behaviour):
        """Replace the whole behaviour, for running processes too."""
        draft = self.folder / "behaviour.draft"
        draft.write_text(json.dumps(behaviour, default=str))
        draft.replace(self.folder / "behaviour.json")

    def forget_conversations(self):
        for conversation in self.folder.glob("conversation-*"):
            conversation.unlink()

    def log(self, event=None):
        """Entries with `event`, `pid`, `time` (time.time), `cwd` and `session`, oldest first.

        `event` is `start`, `grandchild`, `reply`, or the method received (with `params`).
        """
        path = self.folder / "log.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [entry for entry in map(json.loads, lines) if event in (None, entry["event"])]

    def prompts(self):
        """Each also has `text`, `model`, `effort`, `mode`, `api_key` and `mcp_servers`, and
        `earlier`: how many prompts the conversation already held.
        """
        return self.log("session/prompt")

    def texts(self):
        return [prompt["text"] for prompt in self.prompts()]

    def starts(self):
        """One for each process, those of probes included. Each also has `env`."""
        return self.log("start")

    def pids(self):
        return [start["pid"] for start in self.starts()]

    def grandchildren(self):
        return [entry["grandchild"] for entry in self.log("grandchild")]
