"""A real OpenID Connect issuer: npm's oidc-provider."""

import base64
import hashlib
import json
import os
import uuid
from pathlib import Path

import httpx
from cryptography.hazmat.primitives.asymmetric import rsa
from jwt.algorithms import RSAAlgorithm

from tests.support.api import ok
from tests.support.programs import AGENTS, program, require
from tests.support.servers import Server, free_port
from tests.support.waiting import DEADLINE

AUDIENCE = "https://midflight.example"
CALLBACK = "http://127.0.0.1/callback"
GROUPS = {
    "operators": {"role": "admin"},
    "web-leads": {"role": "lead", "team": "web"},
    "web": {"role": "member", "team": "web"},
    "staff": {"role": "member"},
    "disbanded": {"role": "member", "team": "gone"},
}


def new_key():
    private = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    key = RSAAlgorithm.to_jwk(private, as_dict=True)
    del key["key_ops"]  # oidc-provider does not sign with a key that has it
    return {**key, "kid": uuid.uuid4().hex}


class Issuer(Server):
    def __init__(self, folder):
        library = AGENTS / "node_modules/oidc-provider/lib/index.js"
        require(library.exists(), "oidc-provider")
        port, self._path = free_port(), folder / "issuer.json"
        argv = [program("node"), Path(__file__).with_suffix(".mjs"), port, self._path, library]
        super().__init__("issuer", argv, folder, port, env={"PATH": os.environ["PATH"]})
        self.url = f"http://127.0.0.1:{port}"
        self.keys, self._people = [new_key()], {}
        self._save()

    def table(self, audience=None):
        """`[oidc]`. With an audience the cluster takes access tokens, and else ID tokens."""
        oidc = {"issuer": self.url, "client_id": "midflight", "groups": GROUPS}
        return {**oidc, "audience": audience, "parameters": audience and {"resource": audience}}

    def person(self, *groups, subject=None, **claims):
        """Add or replace a person, and return their subject. `seconds` is their tokens' life."""
        subject = subject or uuid.uuid4().hex
        self._people[subject] = {"email": f"{subject}@example.com", "groups": groups, **claims}
        self._save()
        return subject

    def use_keys(self, *keys):
        """It signs with the first."""
        self.keys = list(keys)
        self._save()
        self.restart()

    def requests(self, path):
        return self.log.count(f"request {path}\n")

    def visit(self, page, subject):
        """Sign in as a browser would, and return the address that it is sent back to."""
        with httpx.Client(trust_env=False, timeout=DEADLINE) as browser:
            form = browser.get(page, follow_redirects=True)
            response = browser.get(form.url, params={"subject": subject})
            return browser.send(response.next_request).next_request.url

    def token(self, subject, audience=AUDIENCE):
        """An access token, got without midflight."""
        verifier = uuid.uuid4().hex * 2
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest())
        common = {"client_id": "midflight", "redirect_uri": CALLBACK, "resource": audience}
        pkce = {"code_challenge": challenge.decode().rstrip("="), "code_challenge_method": "S256"}
        query = {**common, **pkce, "response_type": "code", "scope": "openid"}
        back = self.visit(httpx.URL(f"{self.url}/auth", params=query), subject)
        grant = {"code": back.params["code"], "code_verifier": verifier}
        form = {**common, **grant, "grant_type": "authorization_code"}
        reply = httpx.post(f"{self.url}/token", data=form, trust_env=False, timeout=DEADLINE)
        return ok(reply)["access_token"]

    def _save(self):
        draft = self._path.with_suffix(".draft")
        draft.write_text(json.dumps({"keys": self.keys, "people": self._people}))
        draft.replace(self._path)
