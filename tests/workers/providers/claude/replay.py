"""Stands in for Claude Code: answers each prompt with the lines of the file named first.

`PROMPT_ID` in a line becomes the prompt's id. After them it exits, so that every turn ends.
"""

import json
import sys

GREETING = {"hook_on_failure_supported": True, "hooks_applied": True, "mode": "default"}

for line in sys.stdin:
    message = json.loads(line)
    if message["type"] == "control_request":
        reply = {"subtype": "success", "request_id": message["request_id"], "response": GREETING}
        print(json.dumps({"type": "control_response", "response": reply}), flush=True)
    elif message["type"] == "user":
        with open(sys.argv[1]) as script:
            print(script.read().replace("PROMPT_ID", message["uuid"]), flush=True)
        break
