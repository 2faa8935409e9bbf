"""The program behind `scripted_agent`, which documents it. Standard library only."""

import json
import os
import queue
import signal
import sys
import threading
import time

MODELS = {"small": ["low", "medium"], "large": ["low", "medium", "high"], "plain": []}
MODES = ["plan", "default", "auto-edit", "yolo"]
# Ids differ from categories, so that a client that looks options up by id fails.
OPTIONS = {"model": ("llm", "model"), "effort": ("depth", "thought_level"), "mode": ("m", "mode")}
PERMISSION_KINDS = "allow_always,allow_once,reject_always,reject_once"
USAGE = {"inputTokens": 10, "outputTokens": 5, "cachedReadTokens": 2, "totalTokens": 17}
COST = 0.25


class Refusal(Exception):
    def __init__(self, message, code=-32602):
        self.error = {"code": code, "message": message}


def chunk(text, kind="agent_message_chunk"):
    return {"sessionUpdate": kind, "content": {"type": "text", "text": text}}


class Agent:
    def __init__(self, behaviour_path):
        self.behaviour_path = os.path.abspath(behaviour_path)
        self.folder = os.path.dirname(self.behaviour_path)
        self.behaviour, self.behaviour_stamp = {}, None
        self.session, self.mcp_servers, self.history = None, [], []
        self.cost, self.live = 0, False
        self.cancelled = threading.Event()
        self.turns, self.replies = queue.SimpleQueue(), queue.SimpleQueue()
        self.writing = threading.Lock()
        self.read_behaviour()
        self.models = self.behaviour.get("models", MODELS)
        self.settings = {"model": next(iter(self.models), None), "effort": None, "mode": "default"}
        self.settle_effort()

    def read_behaviour(self):
        try:
            status = os.stat(self.behaviour_path)
        except FileNotFoundError:
            return
        if (stamp := (status.st_ino, status.st_ctime_ns, status.st_size)) != self.behaviour_stamp:
            with open(self.behaviour_path) as file:
                self.behaviour, self.behaviour_stamp = json.load(file), stamp

    def append(self, name, entry):
        if self.behaviour.get("log", True):
            os.makedirs(self.folder, exist_ok=True)
            with open(f"{self.folder}/{name}", "ab", buffering=0) as file:
                file.write(json.dumps(entry).encode() + b"\n")

    def log(self, event, **details):
        where = {"pid": os.getpid(), "cwd": os.getcwd(), "session": self.session}
        self.append("log.jsonl", {"event": event, "time": time.time(), **where, **details})

    def write(self, line):
        with self.writing:
            sys.stdout.buffer.write(line.encode() + b"\n")
            sys.stdout.buffer.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}))

    def update_line(self, update):
        params = {"sessionId": self.session, "update": update}
        return json.dumps({"jsonrpc": "2.0", "method": "session/update", "params": params})

    def update(self, update):
        self.write(self.update_line(update))

    def serve(self):
        self.log("start", env=dict(os.environ))
        if self.behaviour.get("stubborn"):
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        threading.Thread(target=self.run_turns, daemon=True).start()
        for line in sys.stdin.buffer:
            self.read_behaviour()
            self.receive(json.loads(line))
        while self.behaviour.get("stubborn"):
            time.sleep(60)
        os._exit(0)

    def receive(self, message):
        if "method" not in message:
            self.log("reply", params=message)
            self.replies.put(message)
            return
        name, params = message["method"].removeprefix("session/"), message.get("params", {})
        details = self.describe_prompt(params) if name == "prompt" else {}
        self.log(message["method"], params=params, **details)
        if delay := self.behaviour.get("delay", {}).get(name):
            time.sleep(delay)
        if name in self.behaviour.get("crash", ()):
            crash(f"crashed on {name}")
        if name in self.behaviour.get("hang", ()):
            return
        if name == "cancel":
            self.cancelled.set()
        elif code := self.behaviour.get("error", {}).get(name):
            self.send(id=message["id"], error={"code": code, "message": f"{name} is refused"})
        elif name == "prompt":
            self.live = True
            self.cancelled.clear()
            self.turns.put((message["id"], own_words(params["prompt"])))
        elif "id" in message:
            self.answer(message["id"], getattr(self, f"on_{name}", self.on_unknown), params)

    def describe_prompt(self, params):
        return {
            "text": "\n".join(block["text"] for block in params["prompt"] if "text" in block),
            "earlier": len(self.history),
            "api_key": os.environ.get("SCRIPTED_API_KEY"),
            "mcp_servers": self.mcp_servers,
            **self.settings,
        }

    def answer(self, request_id, handler, argument):
        try:
            if (result := handler(argument)) is not None:
                self.send(id=request_id, result=result)
        except Refusal as refusal:
            self.send(id=request_id, error=refusal.error)

    def run_turns(self):
        while True:
            request_id, text = self.turns.get()
            self.answer(request_id, Turn(self).run, text)

    def on_unknown(self, params):
        raise Refusal("Method not found", -32601)

    def on_initialize(self, params):
        time.sleep(self.behaviour.get("start_delay", 0))
        while not os.path.exists(self.behaviour.get("start_gate", "/")):
            time.sleep(0.01)
        resume = self.behaviour.get("resume", "resume")
        capabilities = {
            "loadSession": resume != "none",
            "sessionCapabilities": {"resume": {}} if resume == "resume" else {},
            "mcpCapabilities": {"http": self.behaviour.get("http_mcp", False)},
            "promptCapabilities": {"image": self.behaviour.get("images", False)},
        }
        info = {"name": "scripted", "version": "1.0"}
        logins = [{"id": "own", "name": "Log in"}] if self.behaviour.get("login") else []
        greeting = {"agentCapabilities": capabilities, "agentInfo": info, "authMethods": logins}
        return {"protocolVersion": 1, **greeting}

    def on_new(self, params):
        if (key := os.environ.get("SCRIPTED_API_KEY")) in self.behaviour.get("rejected_keys", ()):
            raise Refusal(f"Invalid API key: {key}", -32000)
        self.session, self.mcp_servers = os.urandom(8).hex(), params["mcpServers"]
        return {"sessionId": self.session, **self.offer()}

    def on_resume(self, params):
        try:
            with open(f"{self.folder}/conversation-{params['sessionId']}") as file:
                turns = [json.loads(line) for line in file]
        except FileNotFoundError:
            raise Refusal("No such session", -32002) from None
        self.session, self.mcp_servers = params["sessionId"], params["mcpServers"]
        self.history = [turn["text"] for turn in turns if "text" in turn]
        for turn in turns:
            if self.behaviour.get("cost", "carry") == "carry":
                self.cost = turn.get("cost", self.cost)
            if self.behaviour.get("keep_settings"):
                self.settings = turn.get("settings", self.settings)
        return {} if self.behaviour.get("bare_resume") else self.offer()

    def on_load(self, params):
        offer = self.on_resume(params)
        for text in self.history:
            self.update(chunk(text, "user_message_chunk"))
            self.update(chunk("replayed"))
        return offer

    def on_set_config_option(self, params):
        key = next(key for key, (own, _) in OPTIONS.items() if own == params["configId"])
        return self.offer() if self.set(key, params["value"]) else None

    def on_set_mode(self, params):
        return {} if self.set("mode", params["modeId"]) else None

    def on_set_model(self, params):
        return {} if self.set("model", params["modelId"]) else None

    def set(self, key, value):
        """Whether to answer."""

        def told_to(verb):
            names = (verb, f"{verb}_live") if self.live else (verb,)
            listed = [self.behaviour.get(name) for name in names]
            return any({value, "*"} & set(by.get(key, ())) for by in listed if isinstance(by, dict))

        if told_to("hang"):
            return False
        lenient = key == "model" and self.behaviour.get("accept_unknown")
        if told_to("refuse") or not (lenient or value in self.choices(key)):
            raise Refusal(f"cannot set {key} to {value}")
        if not told_to("lie"):
            self.change(key, value)
        return True

    def change(self, key, value):
        self.settings[key] = value
        if key == "model" and self.behaviour.get("reset_effort"):
            self.settings["effort"] = None
        self.settle_effort()

    def settle_effort(self):
        efforts = self.choices("effort")
        if self.settings["effort"] not in efforts:
            self.settings["effort"] = "medium" if "medium" in efforts else next(iter(efforts), None)

    def choices(self, key):
        efforts = self.models.get(self.settings["model"], [])
        return {"model": list(self.models), "effort": efforts, "mode": MODES}[key]

    def offer(self):
        if not self.behaviour.get("legacy"):
            return {"configOptions": [self.option(key) for key in OPTIONS if self.choices(key)]}
        models = [{"modelId": model, "name": model.title()} for model in self.models]
        modes = [{"id": mode, "name": mode.title()} for mode in MODES]
        return {
            "models": {"currentModelId": self.settings["model"], "availableModels": models},
            "modes": {"currentModeId": self.settings["mode"], "availableModes": modes},
        }

    def option(self, key):
        values = [{"value": value, "name": value.title()} for value in self.choices(key)]
        if self.behaviour.get("grouped"):
            values = [{"group": one["name"], "name": "Group", "options": [one]} for one in values]
        own, category = OPTIONS[key]
        select = {"type": "select", "currentValue": self.settings[key], "options": values}
        return {"id": own, "name": key, "category": category, **select}


class Turn:
    def __init__(self, agent):
        self.agent = agent
        self.stop_reason = "end_turn"

    def run(self, text):
        agent = self.agent
        conversation = f"conversation-{agent.session}"
        agent.history.append(text)
        agent.append(conversation, {"text": text, "settings": agent.settings})
        if agent.settings["model"] in agent.behaviour.get("failing_models", ()):
            self.do_fail(f"the model {agent.settings['model']} is unavailable")
        lines = [line.partition(" ") for line in text.split("\n")]
        commands = [(word, rest) for word, _, rest in lines if hasattr(self, f"do_{word}")]
        for word, rest in commands or [("echo", text)]:
            getattr(self, f"do_{word}")(rest)
            if agent.cancelled.is_set():
                self.stop_reason = "cancelled"
                break
        if (agent.settings["model"] or "").startswith("down"):
            self.do_fail("API Error: 529 overloaded")
        agent.cost += COST
        agent.append(conversation, {"cost": agent.cost})
        cost = {"amount": agent.cost, "currency": "USD"}
        agent.update({"sessionUpdate": "usage_update", "used": 17, "size": 1000, "cost": cost})
        return {"stopReason": self.stop_reason, "usage": USAGE}

    def do_echo(self, text):
        self.agent.update(chunk(text))

    def do_chunks(self, texts):
        for text in texts.split("|"):
            self.do_echo(text)

    def do_think(self, text):
        self.agent.update(chunk(text, "agent_thought_chunk"))

    def do_burst(self, arguments):
        """Chunks that read "0 ", "1 " and so on, padded with dots to the size."""
        count, size = map(int, [*arguments.split(), 0][:2])
        before, after = self.agent.update_line(chunk("@")).split("@")
        for first in range(0, count, 100):
            if self.agent.cancelled.is_set():
                return
            texts = (f"{n} ".ljust(size, ".") for n in range(first, min(first + 100, count)))
            self.agent.write("\n".join(before + text + after for text in texts))

    def do_trickle(self, arguments):
        """Chunks at a steady rate. Each has its number, "@" and `time.monotonic_ns()`."""
        count, a_second = map(int, arguments.split())
        before, after = self.agent.update_line(chunk("@")).split("@")
        began = time.monotonic() + os.urandom(1)[0] / 256 / a_second  # out of step with others
        for number in range(count):
            time.sleep(max(0, began + number / a_second - time.monotonic()))
            if self.agent.cancelled.is_set():
                return
            self.agent.write(f"{before}{number}@{time.monotonic_ns()} {after}")

    def do_sleep(self, seconds):
        self.agent.cancelled.wait(float(seconds))

    def do_wait(self, path):
        while not os.path.exists(path) and not self.agent.cancelled.wait(0.01):
            pass

    def do_write(self, arguments):
        path, _, text = arguments.partition(" ")
        call = tool_call("write", path=path)
        self.agent.update({"sessionUpdate": "tool_call", "status": "pending", **call})
        mode = self.agent.settings["mode"]
        if mode == "plan":
            outcome = "read-only"
        elif mode == "default" and not self.ask(call, PERMISSION_KINDS).startswith("allow"):
            outcome = "denied"
        else:
            with open(path, "w") as file:
                file.write(text)
            outcome = "wrote"
        status = "completed" if outcome == "wrote" else "failed"
        ended = {"toolCallId": call["toolCallId"], "status": status}
        self.agent.update({"sessionUpdate": "tool_call_update", **ended})
        self.do_echo(outcome)

    def do_ask(self, kinds):
        self.do_echo(self.ask(tool_call("ask"), kinds or PERMISSION_KINDS))

    def ask(self, call, kinds):
        kinds = kinds.split(",")
        options = [{"optionId": str(n), "name": "?", "kind": kind} for n, kind in enumerate(kinds)]
        params = {"sessionId": self.agent.session, "toolCall": call, "options": options}
        self.agent.send(id=call["toolCallId"], method="session/request_permission", params=params)
        outcome = self.agent.replies.get().get("result", {}).get("outcome", {"outcome": "error"})
        return kinds[int(outcome["optionId"])] if "optionId" in outcome else outcome["outcome"]

    def do_settings(self, _):
        self.do_echo(" ".join(f"{key}={value}" for key, value in self.agent.settings.items()))

    def do_history(self, _):
        self.do_echo(json.dumps(self.agent.history[:-1]))

    def do_env(self, _):
        self.do_echo(json.dumps(dict(os.environ)))

    def do_spell(self, name):
        for character in os.environ.get(name, ""):
            self.do_echo(character)

    def do_huge(self, size):
        self.do_echo("x" * int(size))

    def do_junk(self, _):
        self.agent.write('not JSON\n{"cut": \n[1, 2]\n')

    def do_nasty(self, _):
        self.do_echo("a\x00b\ud800c")

    def do_raw(self, line):
        self.agent.write(line)

    def do_switch(self, arguments):
        key, value = arguments.split()
        self.agent.change(key, value)
        if key == "mode":
            self.agent.update({"sessionUpdate": "current_mode_update", "currentModeId": value})
        else:
            self.agent.update({"sessionUpdate": "config_option_update", **self.agent.offer()})

    def do_grandchild(self, _):
        import subprocess  # slow to import, and rarely needed

        script = "trap '' TERM; sleep 600 >&2 & echo $!"
        shell = subprocess.run(["sh", "-c", script], stdout=subprocess.PIPE, start_new_session=True)
        self.agent.log("grandchild", grandchild=int(shell.stdout))
        self.do_echo(str(int(shell.stdout)))

    def do_crash(self, message):
        crash(message or "crashed as told")

    def do_fail(self, message):
        raise Refusal(message or "failed as told", -32603)

    def do_stop(self, reason):
        self.stop_reason = reason


def own_words(blocks):
    texts = [block["text"] for block in blocks if "text" in block]
    return "\n".join(text for text in texts if not text.startswith("<earlier-conversation"))


def tool_call(name, **raw_input):
    title = " ".join([name.title(), *raw_input.values()])
    call = {"toolCallId": os.urandom(4).hex(), "name": name, "title": title}
    return {**call, "kind": "edit", "rawInput": raw_input}


def crash(message):
    print(message, file=sys.stderr, flush=True)
    os._exit(3)


if __name__ == "__main__":
    Agent(sys.argv[1]).serve()
