"""Stand-ins for the session actor, to drive one provider directly."""

import asyncio
import time
import uuid
from contextlib import asynccontextmanager

import psutil

from midflight.types import Usage
from midflight_shared.rules.answers import Answer
from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_workers.execution.site import Site
from midflight_workers.providers.base import Launch


class RecordingGuard:
    def __init__(self):
        self.tag = uuid.uuid4().hex
        self.watched = set()

    def watch(self, pid):
        self.watched.add(pid)

    def forget(self, pid):
        self.watched.discard(pid)


class RecordingHost:
    """Records what a provider reports.

    `allow` answers every approval; with None, each waits for `decide`. Clear `flowing` to be
    congested.
    """

    def __init__(self, allow=True):
        self.allow = allow
        self.updates = []
        self.approvals = []  # (tool_call, tool_name)
        self.pending = []  # the approvals that wait, as futures
        self.withdrawn = 0
        self.usages = []
        self.state = {}
        self.lost = []
        self.retries = []  # (attempt, status, detail)
        self.notices = []  # (code, detail)
        self.discarded = []  # the ids of the messages whose text was made void
        self._messages = [[None, ""]]  # [id, text]
        self.changes = 0
        self.flowing = asyncio.Event()
        self.flowing.set()

    def update(self, update):
        self.updates.append(update)
        if update.get("sessionUpdate") == "agent_message_chunk":
            content = update.get("content")
            if isinstance(content, dict) and isinstance(content.get("text"), str):
                self._messages[-1][1] += content["text"]

    def begin_message(self, message_id):
        if message_id != self._messages[-1][0]:
            self._messages.append([message_id, ""])

    def discard_message(self, message_id):
        ids = [id_ for id_, _ in self._messages]
        if message_id in ids:
            start = ids.index(message_id)
            if any(said for _, said in self._messages[start:]):
                self.discarded.append(message_id)
            self._messages[start:] = [[None, ""]]

    def retrying(self, attempt, status, detail):
        self.retries.append((attempt, status, detail))

    def notice(self, code, detail):
        self.notices.append((code, detail))

    @property
    def congested(self):
        return not self.flowing.is_set()

    async def drained(self):
        await self.flowing.wait()

    async def approve(self, tool_call, tool_name, questions=None):
        self.approvals.append((tool_call, tool_name))
        if self.allow is not None:
            return Answer(self.allow)
        decision = asyncio.get_running_loop().create_future()
        self.pending.append(decision)
        try:
            return Answer(await decision)
        except asyncio.CancelledError:
            self.withdrawn += 1
            raise
        finally:
            self.pending.remove(decision)

    async def decide(self, allow):
        """Answer the oldest waiting approval, once there is one."""
        await until(lambda: self.pending)
        self.pending[0].set_result(allow)

    def used(self, usage, model=None, cache_writes=0):
        self.usages.append(usage)

    async def may_spend(self):
        return True

    def remember(self, state):
        self.state = dict(state)

    def context_lost(self, reason):
        self.lost.append(reason)

    def changed(self):
        self.changes += 1

    def of_kind(self, kind):
        return [update for update in self.updates if update.get("sessionUpdate") == kind]

    @property
    def messages(self):
        """The text of each message that has any and was not discarded, over all turns."""
        return [said for _, said in self._messages if said]

    @property
    def text(self):
        return "\n\n".join(self.messages)

    @property
    def final_text(self):
        return self.messages[-1] if self.messages else ""

    @property
    def usage(self):
        """The sum of the increments; None where none was reported."""
        totals = {}
        for usage in self.usages:
            for name, value in usage.model_dump(exclude_none=True).items():
                totals[name] = totals.get(name, 0) + value
        return Usage(**totals)


def make_launch(
    tmp_path,
    definition,
    config=None,
    *,
    secrets=None,
    state=None,
    workspace=None,
    guard=None,
    max_line_bytes=64 * 1024 * 1024,
):
    """`definition` may be a table. The workspace is `tmp_path / "workspace"` unless given."""
    workspace = workspace or tmp_path / "workspace"
    workspace.mkdir(parents=True, exist_ok=True)
    definition = ProviderDefinition.model_validate(definition)
    return Launch(
        definition=definition,
        config=config or {},
        secrets=secrets or {},
        state=state or {},
        site=Site.prepare(definition, workspace, tmp_path, guard or RecordingGuard()),
        max_line_bytes=max_line_bytes,
    )


@asynccontextmanager
async def started(provider):
    try:
        await provider.start()
        yield provider
    finally:
        await provider.close()


def text(prompt):
    return [{"type": "text", "text": prompt}]


async def until(condition, seconds=60):
    """Wait for `condition()` to be truthy, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.01)
    return value


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
