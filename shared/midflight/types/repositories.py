"""Git repositories, and what a session has changed in its checkout of one."""

import re
from datetime import datetime
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, Field, StringConstraints

from midflight.types.common import Request
from midflight.types.values import Line, SecretReference, Text, Word

# What `git check-ref-format` refuses, and a start that would read as an option or a forced push.
_NOT_IN_A_REF = re.compile(r"[ ~^:?*\[\\]|\.\.|@\{|//|(^|/)\.|\.lock(/|$)|[/.]$|^[-+/]|^@$")
_SHORT_SSH = re.compile(r"(\w[\w.-]*@)?(\w[\w.-]*|\[[0-9a-fA-F:]+\]):(?!:|//).+")


def _ref(name: str) -> str:
    if _NOT_IN_A_REF.search(name):
        raise ValueError("not a name that Git allows for a branch or a tag")
    return name


def _prefix(prefix: str) -> str:
    _ref(prefix + "name")
    return prefix


def _url(url: str) -> str:
    if url.startswith(("/", "file:///")) or _SHORT_SSH.fullmatch(url):
        return url
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https", "ssh") or not parts.hostname:
        raise ValueError(
            "write https://host/path, ssh://host/path, user@host:path or an absolute path"
        )
    if parts.password is not None:
        raise ValueError("must not hold a password; store it as a secret, and set `credential`")
    return parts.scheme + url[len(parts.scheme) :]  # Git knows a scheme in lower case only


Ref = Annotated[Word, AfterValidator(_ref)]
_Paragraphs = Annotated[
    Text,
    StringConstraints(min_length=1, max_length=20_000),
    AfterValidator(lambda text: text.removeprefix("\ufeff").replace("\r\n", "\n")),
]


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return text


class RepositoryRequest(Request):
    url: Annotated[Line, StringConstraints(max_length=2000), AfterValidator(_url)]
    credential: SecretReference | None = Field(
        None, description="Holds a token or `user:password` for HTTP, or a private key for SSH."
    )
    default_ref: Ref | None = Field(None, description="Default: the repository's own default.")
    setup: _Paragraphs | None = Field(None, description="A shell command for each new checkout.")
    branch_prefix: Annotated[Word, AfterValidator(_prefix)] = "midflight/"


class Repository(BaseModel):
    name: str
    url: str
    credential: SecretReference | None
    default_ref: str | None
    setup: str | None
    branch_prefix: str
    updated_by: str
    updated_at: datetime
    etag: str = Field(description="The value for `If-Match`.")


class SessionRepository(BaseModel):
    name: str
    ref: str = Field(description="What the session starts from. `HEAD` is the default branch.")
    base: str | None = Field(description="The commit that `ref` named at the first checkout.")
    branch: str


class ChangedFile(BaseModel):
    path: str
    status: str = Field(description="`added`, `modified`, `deleted` or `renamed`.")
    added: int = Field(description="Lines. 0 for a binary file.")
    removed: int
    old_path: str | None = Field(None, description="Of a renamed file.")


class Diff(BaseModel):
    base: str | None
    files: list[ChangedFile] = []
    patch: str = Field("", description="For `git apply`.")
    truncated: bool = Field(False, description="Whether some changes are left out.")


class PublishRequest(Request):
    branch: Ref | None = Field(None, description="Default: the session's own branch.")
    message: Annotated[_Paragraphs, AfterValidator(_filled)] = Field(
        description="For the commit of what is uncommitted."
    )


class Published(BaseModel):
    branch: str
    commit: str
