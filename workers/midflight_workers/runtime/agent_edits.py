"""The `reconcile` job: have this worker's sessions act on a shared edit, and count the verdicts."""

from collections import Counter
from collections.abc import Mapping

from midflight_shared.bus.results import Result
from midflight_shared.rules.buckets import Outcome
from midflight_shared.rules.verdicts import Verdict
from midflight_shared.store.tables.sessions import SessionRow
from midflight_workers.session.actor import Actor


class AgentEdits:
    def __init__(self, actors: Mapping[str, Actor]) -> None:
        self._actors = actors
        self._outcomes: dict[str | None, dict[str, Outcome]] = {}  # by agent, then session

    def note(self, session: SessionRow, outcome: Outcome) -> None:
        self._outcomes.setdefault(session.agent, {})[session.id] = outcome

    async def reconcile(self, agents: list[str] | None) -> Result:
        waits = {
            session_id: actor.next_outcome()
            for session_id, actor in self._actors.items()
            if agents is None or not actor.view or actor.view.session.agent in agents
        }
        outcomes = {id_: outcome for id_, wait in waits.items() if (outcome := await wait)}
        # A session that was woken for another reason may have acted ahead of the notice.
        for agent in agents or ():
            outcomes |= self._outcomes.pop(agent, {})
        return {"verdicts": Counter(map(_counted_as, outcomes.values()))}


def _counted_as(outcome: Outcome) -> str:
    waits = outcome.verdict is Verdict.CURRENT and outcome.pending
    return "deferred" if waits else outcome.verdict.value
