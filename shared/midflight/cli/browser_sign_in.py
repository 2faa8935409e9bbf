"""Signs in through the user's browser, which the issuer sends back to a port on this machine."""

import base64
import hashlib
import queue
import secrets
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from midflight.cli.output import say
from midflight.client.http import post_openly
from midflight.errors import MidflightError
from midflight.types.sign_in import SignedIn, SignInPage

_WAIT_SECONDS = 300

Answers = queue.SimpleQueue[dict[str, str]]


def sign_in(url: str, port: int, open_browser: bool) -> SignedIn:
    state, verifier = secrets.token_urlsafe(32), secrets.token_urlsafe(32)
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=")
    with _listening(port, state) as (redirect_uri, answers):
        start = {"redirect_uri": redirect_uri, "state": state, "code_challenge": challenge.decode()}
        page = post_openly(url, "/sign-in/start", start, SignInPage).url
        if not page.startswith(("http://", "https://")):
            raise MidflightError(f"{url} gave a sign-in page that is not a web address.")
        say(f"Sign in at this address:\n{page}", stderr=True)
        if open_browser:  # on a thread, since a browser in the terminal returns only when it ends
            threading.Thread(target=webbrowser.open, args=[page], daemon=True).start()
        try:
            answer = answers.get(timeout=_WAIT_SECONDS)
        except queue.Empty:
            raise MidflightError(f"Nobody signed in within {_WAIT_SECONDS} seconds.") from None
    if "code" not in answer:
        cause = answer.get("error_description") or answer.get("error") or "it sent no code"
        raise MidflightError(f"The issuer refused the sign-in: {cause}.")
    grant = {"code": answer["code"], "code_verifier": verifier, "redirect_uri": redirect_uri}
    return post_openly(url, "/sign-in/token", grant, SignedIn)


@contextmanager
def _listening(port: int, state: str) -> Iterator[tuple[str, Answers]]:
    answers = Answers()

    class Callback(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            answer = dict(parse_qsl(self.path.partition("?")[2]))
            if answer.get("state") != state:
                return self.send_error(400, "This is not the sign-in that the terminal waits for")
            self.send_response(200)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(b"You can close this tab, and go back to the terminal.")
            return answers.put(answer)

        def log_message(self, *_: object) -> None:
            pass  # the address holds the code

    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), Callback)
    except OSError as error:
        detail = f"Cannot listen on port {port}: {error.strerror}. Choose another with --port."
        raise MidflightError(detail) from None
    with server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/callback", answers
        finally:
            server.shutdown()
