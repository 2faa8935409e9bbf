"""Allows the shell commands that it is given, and leaves every other approval to a person.

WEBHOOK_SECRET=whsec_... python approval_bot.py PORT COMMAND...
"""

import os
import shlex
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

from midflight import ApiError, Client

port, *commands = sys.argv[1:]
# Whole commands, since `make test; rm -r ~` also starts well. Codex names the shell too.
allowed = commands + [
    shlex.join(["/bin/bash", option, command]) for command in commands for option in ("-c", "-lc")
]
webhook = Webhook(os.environ["WEBHOOK_SECRET"])
client = Client()


def answer(event):
    if event["type"] != "approval.requested" or event.get("truncated"):
        return
    call = event["data"]["tool_call"]
    if call.get("kind") == "execute" and call.get("rawInput", {}).get("command") in allowed:
        try:
            client.answer(event["data"]["id"], "allow")
        except ApiError as error:
            if error.status not in (404, 409):  # it is gone, or was answered already
                raise  # no reply is sent, so the event comes again


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            answer(webhook.verify(body, dict(self.headers)))
        except WebhookVerificationError:
            self.send_response(401)
        else:
            self.send_response(204)
        self.end_headers()


ThreadingHTTPServer(("127.0.0.1", int(port)), Receiver).serve_forever()
