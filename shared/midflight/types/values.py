"""The kinds of value that config keys take."""

import ipaddress
import re
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    StringConstraints,
    Tag,
    model_validator,
)

from midflight import patterns
from midflight.types.common import Name

# `${NAME}` stands for a secret, also as editors write it: `${env:NAME}`. `$${` is a plain `${`.
PLACEHOLDER = re.compile(r"\$\$\{|\$\{(?:(?:env|input|secret):)?([A-Za-z0-9][\w.@-]*)\}", re.ASCII)

_HOST = re.compile(
    r"(?P<name>\*|(?:\*\.)?[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:.]+\])\.?(?::(?P<port>[0-9]+))?"
)
_LAST_PORT = 65_535
_MCP_TYPES = {"stdio": "command", "http": "url", "streamablehttp": "url"}


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not hold a NUL character")
    return text


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must not contain control characters")
    return text


def _whole_tool(name: str) -> str:
    if "(" in name:
        raise ValueError("name a whole tool, not a rule about its arguments")
    return name


def split_host(entry: str) -> tuple[str, int | None]:
    """The name or address in an entry of `network`, and its port if it has one."""
    found = _HOST.fullmatch(entry.lower())
    if not found:
        raise ValueError(
            "write a host, as in pypi.org, *.github.com, db.internal:5432 or [::1]:80, "
            "with no scheme or path"
        )
    name, port = found["name"], int(found["port"]) if found["port"] else None
    if port is not None and not 0 < port <= _LAST_PORT:
        raise ValueError(f"a port is from 1 to {_LAST_PORT}")
    return (str(ipaddress.IPv6Address(name[1:-1])) if name[0] == "[" else name), port


def _tidy_host(entry: str) -> str:
    name, port = split_host(entry)
    return (f"[{name}]" if ":" in name else name) + (f":{port}" if port else "")


def _not_ours(name: str) -> str:
    if name.upper().startswith("MIDFLIGHT_"):
        raise ValueError("no program is given a MIDFLIGHT_ variable")
    return name


Text = Annotated[str, AfterValidator(_without_nul)]
Line = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1), AfterValidator(_printable)
]
Word = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=200),
    AfterValidator(_printable),
]
Tool = Annotated[Word, AfterValidator(_whole_tool)]
Host = Annotated[Word, AfterValidator(_tidy_host)]
Dollars = Annotated[float, Field(strict=True, ge=0, le=1e9, allow_inf_nan=False)]
_Variable = Annotated[str, StringConstraints(pattern=patterns.SHELL_VARIABLE)]
_Identifier = Annotated[str, StringConstraints(pattern=patterns.IDENTIFIER)]
_Address = Annotated[Line, Field(pattern=patterns.WEB_ADDRESS), Tag("text")]


class SecretReference(BaseModel):
    """Stands for the value of a stored secret."""

    model_config = ConfigDict(extra="forbid")

    secret: Name


class FallbackEntry(BaseModel):
    model_config = ConfigDict(extra="forbid")

    provider: Name | None = None
    model: Word
    api_key: SecretReference | None = None


class Template(BaseModel):
    """Text in which each `${NAME}` stands for a secret. Text with a `${` is stored as this."""

    model_config = ConfigDict(extra="forbid")

    template: Text


def is_reference(value: object) -> bool:
    """Whether a stored value is a `SecretReference` or a `Template`."""
    match value:
        case {"secret": str(), **rest} | {"template": str(), **rest}:
            return not rest
    return False


def _as_template(value: Any) -> Any:
    text = value.get("template") if isinstance(value, dict) else value
    if not (isinstance(text, str) and "${" in text):
        return value
    if "${" in PLACEHOLDER.sub("", text):
        raise ValueError("write ${NAME} for the secret NAME, or $${ for a plain ${")
    return {"template": text}


def _naming_each(values: Any) -> Any:
    if is_reference(values):
        raise ValueError('give each value a name, as in {"NAME": {"secret": name}}')
    return values


def _form_of(value: Any) -> str:
    """So that an error speaks of the form that was meant, and not of every form."""
    fields = dict(value) if isinstance(value, dict | BaseModel) else None
    return "text" if fields is None else "template" if "template" in fields else "reference"


_ByForm = Discriminator(_form_of, custom_error_type="form", custom_error_message="not allowed here")
_Reference = Annotated[SecretReference, Tag("reference")]
_Template = Annotated[Template, Tag("template")]
_Text = Annotated[Text, Tag("text")]
_Line = Annotated[Line, Tag("text")]
_Templated = BeforeValidator(_as_template)
_Named = BeforeValidator(_naming_each)
_ServerText = Annotated[_Text | _Reference | _Template, _ByForm, _Templated]
_ServerLine = Annotated[_Line | _Reference | _Template, _ByForm, _Templated]


class McpServer(BaseModel):
    """A program to start, or an address to call."""

    model_config = ConfigDict(extra="forbid")

    type: str | None = Field(None, description="`stdio` or `http`. It can be left out.")
    command: Annotated[_Line | _Template, _ByForm, _Templated] | None = None
    args: list[_ServerText] | None = None
    env: Annotated[dict[_Variable, _ServerText], _Named] | None = None
    url: Annotated[_Address | _Reference | _Template, _ByForm, _Templated] | None = None
    headers: Annotated[dict[_Identifier, _ServerLine], _Named] | None = None

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        local = self.command and not (self.url or self.headers)
        remote = self.url and not (self.command or self.args or self.env)
        if not (local or remote):
            raise ValueError("give either `command` (with args, env) or `url` (with headers)")
        if self.type is not None:
            needs = _MCP_TYPES.get(re.sub("[^a-z]", "", self.type.lower()))
            if not needs:
                raise ValueError("`type` is stdio or http; not every program can use sse")
            if not getattr(self, needs):
                raise ValueError(f"a server of this `type` needs `{needs}`")
            self.type = None  # it says nothing more, so it is not stored
        return self


McpServers = dict[_Identifier, McpServer]
Environment = Annotated[
    dict[Annotated[_Variable, AfterValidator(_not_ours)], Annotated[_Text | _Reference, _ByForm]],
    _Named,
]
