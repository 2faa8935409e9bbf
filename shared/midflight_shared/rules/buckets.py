"""Which of the four buckets each key of an edit lands in."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pydantic import BaseModel

from midflight_shared.rules.keys import Patch
from midflight_shared.rules.providers.traits import KeySupport
from midflight_shared.rules.verdicts import Verdict

_WAITS_BECAUSE = {
    "hot": "A turn is running; it takes effect at the next one.",
    "turn": "It is sent with the next turn.",
    "rebuild": "It needs a new process, which starts with the next turn.",
}


class Outcome(BaseModel):
    """What one reconcile did, as the session's worker reports it."""

    verdict: Verdict = Verdict.CURRENT
    live: bool = False  # whether a started process remains
    pending: list[str] = []  # keys that it does not hold
    refused: list[str] = []  # keys that it was given, and did not take
    failed: list[str] = []
    reasons: dict[str, str] = {}


@dataclass
class Buckets:
    applied: list[str] = field(default_factory=list)
    deferred: list[str] = field(default_factory=list)
    unsupported: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)
    refused: list[str] = field(default_factory=list)  # a part of `deferred`


def sort_into_buckets(
    patch: Patch,
    outcome: Outcome,
    support: Mapping[str, KeySupport],
    overruled: Mapping[str, str],
) -> Buckets:
    """`overruled` explains keys whose effective value is not the submitted one."""
    buckets = Buckets(unsupported=list(patch.unsupported), reasons=dict(patch.unsupported))
    for key in patch.accepted:
        if key in outcome.failed:
            buckets.failed.append(key)
            buckets.reasons[key] = outcome.reasons[key]
        elif outcome.live and key not in outcome.pending and key not in overruled:
            buckets.applied.append(key)
        else:
            buckets.deferred.append(key)
            waits = (
                _WAITS_BECAUSE[support[key].applied]
                if outcome.live and key in support
                else "The next turn starts a process with it."
            )
            buckets.reasons[key] = overruled.get(key) or outcome.reasons.get(key) or waits
    buckets.refused = [key for key in buckets.deferred if key in outcome.refused]
    return buckets
