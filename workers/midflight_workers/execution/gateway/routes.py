"""The places to which the gateway forwards with credentials that the program does not have."""

import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import httpx
import orjson

from midflight_shared.rules.secret_references import resolve_secrets
from midflight_workers.execution.gateway.caller import Headers, Refusal, passed_on

# A key can do more than call models: it reads files, batches and stored replies, for instance.
_VERSION = r"(/v\d+(beta)?)?"
_GEMINI_CALL = r"models/(?P<model>[\w.-]+):(generateContent|streamGenerateContent)"
_CALL = re.compile(rf"{_VERSION}/(messages|responses(/compact)?|chat/completions|{_GEMINI_CALL})")
_SIDE_CALLS = {
    b"POST": re.compile(rf"{_VERSION}/(messages/count_tokens|models/[\w.-]+:countTokens)"),
    b"GET": re.compile(rf"{_VERSION}/models"),
}
_KEY_HEADERS = (b"authorization", b"x-api-key", b"api-key", b"x-goog-api-key")
_FRAMING = (b"content-length", b"transfer-encoding", b"accept-encoding")
_LONGEST_MODEL = 200


@dataclass(frozen=True)
class Route:
    """`url` and the values of `headers` may refer to secrets. An MCP server's route is this."""

    url: Any
    headers: Mapping[str, Any] = field(default_factory=dict)

    def request(
        self, method: bytes, rest: str, headers: Headers, body: bytes, known: Mapping[str, str]
    ) -> httpx.Request:
        """`rest` is the caller's path and query, after the route's name."""
        url = self._url(httpx.URL(resolve_secrets(self.url, known)), method, rest)
        sent = httpx.Headers(self._headers(passed_on(headers, *_FRAMING), known))
        sent.update(resolve_secrets(dict(self.headers), known))
        sent["accept-encoding"] = "identity"  # so that the reply can be read as it passes
        request = httpx.Request(method.decode(), url, headers=sent, content=body)
        if url.userinfo:
            return next(httpx.BasicAuth(url.username, url.password).auth_flow(request))
        return request

    def credentials(self, known: Mapping[str, str]) -> list[str]:
        return [*known.values(), *resolve_secrets(list(self.headers.values()), known)]

    def model_in(self, rest: str, body: bytes) -> str | None:
        """The model that a request calls, if it calls one."""
        return None

    def _url(self, base: httpx.URL, method: bytes, rest: str) -> httpx.URL:
        if rest or method not in (b"GET", b"POST", b"DELETE"):
            raise Refusal(404, "only the MCP server's own address is forwarded")
        return base

    def _headers(self, headers: Headers, known: Mapping[str, str]) -> Headers:
        return headers


@dataclass(frozen=True)
class ModelRoute(Route):
    keys: Mapping[str, Any] = field(default_factory=dict)  # placeholder → what it stands for

    def credentials(self, known: Mapping[str, str]) -> list[str]:
        return [*super().credentials(known), *resolve_secrets(list(self.keys.values()), known)]

    def model_in(self, rest: str, body: bytes) -> str | None:
        if not (call := _CALL.fullmatch(rest.partition("?")[0])):
            return None
        try:
            model = call["model"] or orjson.loads(body)["model"]
        except (ValueError, LookupError, TypeError):
            model = None
        if not (
            isinstance(model, str) and 0 < len(model) <= _LONGEST_MODEL and model.isprintable()
        ):
            raise Refusal(400, "a model call must be plain JSON that names its `model`")
        return model

    def _url(self, base: httpx.URL, method: bytes, rest: str) -> httpx.URL:
        path, _, query = rest.partition("?")
        side_call = method in _SIDE_CALLS and _SIDE_CALLS[method].fullmatch(path)
        if not (side_call or (method == b"POST" and _CALL.fullmatch(path))):
            raise Refusal(404, "only model calls are forwarded")
        whole_query = b"&".join(filter(None, (base.query, query.encode())))
        return base.copy_with(path=base.path.rstrip("/") + path, query=whole_query or None)

    def _headers(self, headers: Headers, known: Mapping[str, str]) -> Headers:
        """A key that the program chose is dropped: it could carry data to another account."""
        kept = passed_on(headers, *_KEY_HEADERS)
        for name, value in headers:
            scheme, _, word = value.decode("latin-1").rpartition(" ")
            if name.lower() in _KEY_HEADERS and word in self.keys:
                key = resolve_secrets(self.keys[word], known).strip()
                kept.append((name, f"Bearer {key}".encode() if scheme else key.encode()))
        return kept


def new_placeholder() -> str:
    return f"midflight-placeholder-{secrets.token_hex(8)}"
