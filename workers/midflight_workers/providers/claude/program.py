"""How Claude Code is started: its command, environment, settings and skills."""

import json
import shutil
from importlib.util import find_spec
from pathlib import Path

from midflight_shared.rules.providers import traits_of
from midflight_shared.rules.providers.claude import OWN_MODES, WITHHELD_TOOLS
from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_shared.rules.secret_references import resolve_secrets
from midflight_workers.errors import ConfigRefused, ProviderError
from midflight_workers.execution.programs import find, own_command
from midflight_workers.providers.base import Json, Launch
from midflight_workers.providers.claude import skills, workspace
from midflight_workers.providers.claude.history import config_folder
from midflight_workers.providers.claude.policy import asks_user, mode_of, model_of
from midflight_workers.providers.process.environment import environment, mcp_servers

CREDENTIALS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
# Each cloud's variables are inherited only if the worker, and the session, use that cloud.
CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": ("AWS_*",),
    "CLAUDE_CODE_USE_MANTLE": ("AWS_*",),
    "CLAUDE_CODE_USE_ANTHROPIC_AWS": ("AWS_*",),
    "CLAUDE_CODE_USE_VERTEX": ("CLOUD_ML_REGION", "VERTEX_REGION_*", "GOOGLE_*"),
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD": ("CLOUD_ML_REGION", "GOOGLE_*"),
    "CLAUDE_CODE_USE_FOUNDRY": ("AZURE_*",),
}
ON = ("1", "true", "yes", "on")  # the values that Claude Code takes for a yes
_INHERITED = (
    *CREDENTIALS,
    *CLOUDS,
    *("ANTHROPIC_*", "CLAUDE_CODE_CLIENT_*", "CLAUDE_CODE_SKIP_*_AUTH", "API_TIMEOUT_MS"),
    *("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING"),
    *("ENABLE_TOOL_SEARCH", "IS_SANDBOX"),
)
_SWITCHES = {
    "DISABLE_AUTOUPDATER": "1",
    "CLAUDE_CODE_EAGER_FLUSH": "1",  # the history is on disk when a turn ends
    "CLAUDE_CODE_DISABLE_FILE_MENTIONS": "1",  # `@path` would read a file with no tool check
    # Otherwise a retired or refused model is replaced by another, in silence.
    "CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP": "1",
    "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
    "CLAUDE_CODE_HARBOR_KITE": "0",  # turns off messages between the sessions on one machine
    "CLAUDE_CODE_DISABLE_CRON": "1",  # a schedule would die with the process
    # Together these offer TodoWrite, whose input is a whole plan.
    "CLAUDE_CODE_ENABLE_TODO_TOOLS": "1",
    "CLAUDE_CODE_ENABLE_TASKS": "0",
}
# Claude Code expands `${NAME}` in an MCP server's headers, once. This expands to `${`, since no
# process is given a MIDFLIGHT_ variable of that name.
_LITERAL = "${MIDFLIGHT_UNSET:-$}{"
_SETTINGS = {
    "crossSessionInbound": "refuse",
    "autoMemoryEnabled": False,  # memories are written unasked, and other sessions read them
    "useAutoModeDuringPlan": False,
    "disableSkillShellExecution": True,
    "sandbox": {"autoAllowBashIfSandboxed": False},
}


def command(definition: ProviderDefinition) -> list[str]:
    if definition.command:
        return own_command(definition)
    package = find_spec("claude_agent_sdk")
    bundled = package and package.origin and Path(package.origin).parent / "_bundled" / "claude"
    found = (bundled and shutil.which(bundled)) or find("claude", definition)
    if not found:
        raise ProviderError(
            "Claude Code is not installed; run `pip install claude-agent-sdk` "
            "or put `claude` on the worker's PATH"
        )
    return [str(found)]


def variables(launch: Launch) -> dict[str, str]:
    account = account_variables(launch)
    workers = launch.site.environment(CLOUDS, ())
    inherit = [*_INHERITED]
    for cloud, names in CLOUDS.items():
        if all(env.get(cloud, "").strip().lower() in ON for env in (workers, workers | account)):
            inherit += names
    env = environment(launch, inherit=inherit, login=["CLAUDE_CONFIG_DIR"], extra=_SWITCHES)
    return env | account


def account_variables(launch: Launch) -> dict[str, str]:
    """The key and address that the session or its provider names, and a blank for each rival."""
    named = {
        name: value
        for name, value in launch.definition.env.items()
        if name.startswith("ANTHROPIC_") or name in (*CREDENTIALS, *CLOUDS)
    }
    blanks = dict.fromkeys((*CREDENTIALS, *CLOUDS), "")
    name = traits_of(launch.definition).api_key_env
    if name and (reference := launch.config.get("api_key")):
        key = {name: resolve_secrets(reference, launch.secrets)}
        return named | (blanks if name in CREDENTIALS else {}) | key
    if has_credential(named):
        return blanks | named
    return dict.fromkeys(CLOUDS if named.get("ANTHROPIC_BASE_URL") else (), "") | named


def has_credential(env: dict[str, str]) -> bool:
    return any(env.get(name) for name in CREDENTIALS)


def prepare(launch: Launch, env: dict[str, str]) -> tuple[list[str], list[str]]:
    """The command line, and a sentence for each of the workspace's files that it leaves out.

    It names no conversation to open. Secrets and instructions go over stdin instead.
    """
    config = launch.config
    if mode_of(config) == "full_access":
        _check_full_access(launch, env)
    own_folder, project = config_folder(launch, env), launch.site.scratch / "project"
    launch.site.files.make_folder(project)
    survey = workspace.survey(launch.site, own_folder)
    withheld = [tool for tool in WITHHELD_TOOLS if not asks_user(config, tool)]
    argv = [
        *command(launch.definition),
        *("--input-format", "stream-json", "--output-format", "stream-json", "--verbose"),
        *("--include-partial-messages", "--await-initialize", "--permission-prompt-tool=stdio"),
        "--strict-mcp-config",
        f"--permission-mode={OWN_MODES[mode_of(config)]}",
        f"--disallowedTools={','.join(withheld)}",
        # Instructions come from the workspace, and every other project file from our own folder.
        *("--setting-sources=user,project,local", f"--project-config-root={project}"),
        *("--settings", json.dumps({**_SETTINGS, "claudeMdExcludes": survey.excluded})),
        *("--managed-settings", json.dumps(workspace.locked_rules(launch.site, own_folder))),
    ]
    if model := model_of(config)[1]:
        argv.append(f"--model={model}")
    if calls := config.get("max_model_calls"):
        argv.append(f"--max-turns={calls}")
    if config.get("skills"):
        argv.append(f"--add-dir={skills.copy_into(project, launch)}")  # to read them unasked
    return argv, survey.left_out


def servers_to_connect(launch: Launch) -> Json:
    servers = mcp_servers(launch)
    for server in servers.values():
        headers = server.get("headers") or {}
        server["headers"] = {name: text.replace("${", _LITERAL) for name, text in headers.items()}
    return {
        name: {"type": "http" if server.get("url") else "stdio"}
        | {field: value for field, value in server.items() if value}
        for name, server in servers.items()
    }


def _check_full_access(launch: Launch, env: dict[str, str]) -> None:
    if launch.site.runs_as_root and env.get("IS_SANDBOX") != "1":
        raise ConfigRefused(
            "permission_mode",
            "Claude Code refuses full access as root; give the provider a `user`, "
            'or, inside a sandbox, `env = { IS_SANDBOX = "1" }`',
        )
