"""Moves every session off a provider whose vendor is down, and restarts the work that is stuck.

python leave_vendor.py DOWN SPARE
"""

import sys

from midflight import Client

down, spare = sys.argv[1:]
client = Client()

started = client.start_rollout({"provider": down}, {"provider": spare})
*_, rollout = client.watch_rollout(started.id)

left_behind = False
for item in client.rollout_sessions(rollout.id):
    if item.result not in ("applied", "deferred", "unchanged"):
        left_behind = True
        print(f"{item.session_id} has not moved: {item.reasons}", file=sys.stderr)
        continue
    # A switch waits for the running turn, which is waiting for the vendor.
    session = client.session(item.session_id)
    for turn in session.turns(status="running"):
        if turn.provider == down:
            if not session.turns(status="queued"):
                session.submit("Your last turn was cut short. Go on with it.")
            session.interrupt(turn.id)

print(rollout.id)
sys.exit(left_behind)
