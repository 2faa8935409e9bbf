"""Users who each keep changing one thing about their session."""

import math
import time

from tests.chaos.cluster import LEASE_SECONDS
from tests.chaos.history import PROVIDERS, TURN_USD, Tightening, cost_of
from tests.chaos.users import SessionUser, versioned


class ModelChanger(SessionUser):
    config = (("model", versioned("model", 0)),)

    def meddle(self):
        if self.random.random() < 0.25:
            self.edit("model")


class ProviderSwitcher(SessionUser):
    def meddle(self):
        if not self.history.switches or self.random.random() < 0.25:
            provider = PROVIDERS[self.next_version("mcp_servers") % 2]
            self.edit("mcp_servers", provider=provider, model=versioned("model", 0))
            self.history.switches = True

    def promised(self):
        return dict(self.acknowledged)


class Tightener(SessionUser):
    """Takes full access away in the middle of long turns, and gives it back."""

    config = (("permission_mode", "full_access"),)
    longest_turn_seconds = 3
    _change_at = 0

    def meddle(self):
        self.history.asked_for.add("policy_tightened")
        tightenings = self.history.tightenings
        if time.monotonic() < self._change_at:
            return
        if tightenings and tightenings[-1].lifted == math.inf:
            tightenings[-1] = tightenings[-1]._replace(lifted=time.monotonic())
            self.patch(permission_mode="full_access")
            self._change_at = time.monotonic() + self.random.uniform(2, 5)
        else:
            confirmed = self.patch(permission_mode="read_only")["applied"]
            due = time.monotonic() + (0 if confirmed else LEASE_SECONDS)
            tightenings.append(Tightening(due, bool(confirmed)))
            self._change_at = due + 1  # time for an agent that is late to show itself


class Spender(SessionUser):
    """Runs into its budget again and again, and raises it a little each time."""

    config = (("budget_usd", 2 * TURN_USD),)
    _budget = 2 * TURN_USD

    def work(self, stop):
        self.history.asked_for.add("budget_exhausted")
        super().work(stop)
        self._raise_budget(turns=100)  # for those that are still queued

    def meddle(self):
        if cost_of(self.history.streamed.copy()) >= self._budget:
            self._raise_budget(self.random.randint(1, 4))

    def send(self, api, **request):
        reply = super().send(api, **request)
        if reply.status_code == 402:
            self.meddle()
        return reply

    def _raise_budget(self, turns):
        self._budget += turns * TURN_USD
        self.patch(budget_usd=self._budget)
