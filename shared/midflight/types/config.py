"""The config keys. Each is declared here, and only here.

The server checks values against these types, and publishes them as JSON Schema. The command line,
the console and the manual take each key's type and description from that schema.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, GetJsonSchemaHandler

from midflight.types.common import Name
from midflight.types.values import (
    Dollars,
    Environment,
    FallbackEntry,
    Host,
    Line,
    McpServers,
    SecretReference,
    Text,
    Tool,
    Word,
)


def key(
    description: str,
    *,
    title: str | None = None,
    admin_only: bool = False,
    agent_only: bool = False,
    secrets: bool = False,
    choices: Literal["models", "efforts", "modes"] | None = None,
    multiline: bool = False,
) -> Any:
    """`secrets` allows references to secrets. `choices` names the provider's list to pick from."""
    marks = {
        "admin-only": admin_only,
        "agent-only": agent_only,
        "secrets": secrets,
        "choices": choices,
        "multiline": multiline,
    }
    extra: dict[str, Any] = {f"x-{name}": mark for name, mark in marks.items() if mark}
    return Field(None, title=title, description=description, json_schema_extra=extra)


class ConfigKeys(BaseModel):
    """A config. In a patch, null removes a key."""

    model_config = ConfigDict(
        field_title_generator=lambda name, _: name.replace("_", " ").capitalize()
    )

    provider: Name | None = key(
        "The provider that runs the next turn. It is told what it has missed."
    )
    model: Word | None = key("A model's id. Letter case counts.", choices="models")
    effort: Word | None = key(
        "How hard the model thinks: one of the efforts that the provider lists for it.",
        choices="efforts",
    )
    permission_mode: Word | None = key(
        "What the program may do without asking. From the tightest: `read_only`, `ask` (the "
        "default), `accept_edits`, `auto`, `full_access`.",
        choices="modes",
    )
    max_permission_mode: Word | None = key(
        "On an agent only: no session of it can have a looser mode.",
        admin_only=True,
        agent_only=True,
        choices="modes",
    )
    locked_keys: Annotated[list[Word], Field(max_length=100)] | None = key(
        "On an agent only: keys that its sessions cannot override.",
        admin_only=True,
        agent_only=True,
    )
    instructions: Text | None = key("Added to the program's own instructions.", multiline=True)
    disabled_tools: Annotated[list[Tool], Field(max_length=1000)] | None = key(
        "Tools that the model cannot use, by name. `*` stands for any text."
    )
    plan_model: Word | None = key("Takes the place of `model` in `read_only`.", choices="models")
    small_model: Word | None = key("The model for side calls, such as summaries.", choices="models")
    fallback: Annotated[list[FallbackEntry], Field(max_length=10)] | None = key(
        "Models to go on with, in order, while a vendor fails: `{provider, model, api_key}`. "
        "Only `model` is required, and only admins may give `api_key`."
    )
    max_model_calls: Annotated[int, Field(strict=True, ge=1, le=1_000_000)] | None = key(
        "The most model calls in one turn."
    )
    budget_usd: Dollars | None = key(
        "The most that the session may spend in its life. On an agent it is a limit.",
        title="Budget (USD)",
    )
    questions: Annotated[bool, Field(strict=True)] | None = key(
        "Whether the program may ask its user questions, which come as approvals. Default: `false`."
    )
    workspace: Line | None = key(
        "The folder to work in, under a workspace root. Default: a new one of the session's own."
    )
    sandbox: Annotated[bool, Field(strict=True)] | None = key(
        "Whether the program is confined to its workspace. On an agent, `true` is a limit."
    )
    network: Annotated[list[Host], Field(max_length=1000)] | None = key(
        "Hosts that a sandboxed program may reach, such as `pypi.org`, `*.github.com`, "
        "`db.internal:5432` or `*`. Default: none.",
        admin_only=True,
    )
    api_key: SecretReference | None = key(
        "The stored secret that holds the model's key, never the key itself.",
        title="API key",
        admin_only=True,
        secrets=True,
    )
    env: Environment | None = key(
        'Environment variables for the program: name → text or `{"secret": name}`.',
        title="Environment",
        admin_only=True,
        secrets=True,
    )
    skills: list[Line] | None = key(
        "Absolute paths of folders that each hold a `SKILL.md`.", admin_only=True
    )
    mcp_servers: McpServers | None = key(
        "Servers of more tools: name → `{command, args, env}` or `{url, headers}`.",
        title="MCP servers",
        admin_only=True,
        secrets=True,
    )


class _DescribedByKeys:
    def __get_pydantic_json_schema__(self, _: object, handler: GetJsonSchemaHandler) -> Any:
        return handler(ConfigKeys.__pydantic_core_schema__)


# A plain dict, so that a client can hold the keys of a later release.
Config = Annotated[dict[str, Any], _DescribedByKeys()]
