"""The settings of a live process: sending them, reading them back, and noticing drift."""

import asyncio
from collections.abc import Awaitable, Callable

from midflight.types import Config
from midflight_shared.rules.modes import rank
from midflight_shared.rules.providers.claude import OWN_MODES, TRAITS
from midflight_workers.errors import ConfigRefused, ProviderError
from midflight_workers.providers.base import Json, Provider
from midflight_workers.providers.claude.policy import check_tool_names, mode_of, model_of

# These name a way of choosing a model, so any model may be read back for them.
_CHOOSERS = ("default", "best", "opusplan")
# Under this alias, plan mode runs a larger model and still reads back this one.
_SWAPPED_IN_PLAN_MODE = "haiku"
_READ_BACK = {"model", "plan_model", "effort"}


class RequestRefused(ProviderError):
    """Claude Code answered a control request with an error."""


class Settings:
    """Keeps the provider's `held` and `defaults` true. `wanted` is what the hook enforces."""

    def __init__(self, provider: Provider, control: Callable[..., Awaitable[Json]]) -> None:
        self.wanted: Config = dict(provider.launch.config)
        self.rules_locked = False
        self._provider = provider
        self._control = control
        self._aliases: dict[str, str] = {}
        self._changing = asyncio.Lock()

    def resolve(self, model: str) -> str:
        return self._aliases.get(model.lower(), model)

    def learn_aliases(self, greeting: Json) -> None:
        self._aliases = {
            model["value"]: model.get("resolvedModel", model["value"])
            for model in greeting.get("models", [])
        }

    async def confirm(self) -> None:
        """Confirm the config of a new process."""
        check_tool_names(self.wanted.get("disabled_tools") or [])
        async with self._changing:
            model_key, model = model_of(self.wanted)
            if model and _bare(model) == _SWAPPED_IN_PLAN_MODE:
                await self._set_model(model_key, model)
            await self._set_mode(mode_of(self.wanted))
            await self._set_effort()
            self._require(await self._read_back())

    async def apply(self, changes: Config) -> None:
        if "disabled_tools" in changes:
            check_tool_names(changes["disabled_tools"] or [])
            self._confirmed("disabled_tools", changes["disabled_tools"])
        before = dict(self.wanted)
        target = {**before, **changes}
        sets_mode = "permission_mode" in changes
        # A tightening goes first. A loosening goes last, because `auto` depends on the model.
        tightens = sets_mode and rank(mode_of(target)) <= rank(mode_of(before))
        if tightens:
            _put(self.wanted, "permission_mode", target["permission_mode"])
        model_key, model = model_of(target)
        sets_model = model_key in changes or model_of(before) != (model_key, model)
        async with self._changing:
            try:
                if tightens:
                    await self._change_mode(target)
                if sets_model:
                    await self._set_model(model_key, model)
                # Only the read-back moves these into `held`.
                for key in changes.keys() & _READ_BACK:
                    _put(self.wanted, key, changes[key])
                if "effort" in changes:
                    await self._set_effort()
                if sets_mode and not tightens:
                    await self._change_mode(target)
            except ConfigRefused:
                await self._read_back()
                raise
            if sets_model or changes.keys() & _READ_BACK:
                self._require(await self._read_back())

    async def look_for_drift(self) -> None:
        async with self._changing:
            before = dict(self._provider.held)
            await self._read_back()
        if self._provider.held != before:
            self._provider.host.changed()

    def saw_mode(self, own_mode: str) -> None:
        mode = TRAITS.spellings.get(own_mode, own_mode)
        held = self._provider.held
        if mode != mode_of(held):
            as_wanted = mode == mode_of(self.wanted)
            _put(held, "permission_mode", self.wanted.get("permission_mode") if as_wanted else mode)
            if not self._changing.locked():
                self._provider.host.changed()

    async def _change_mode(self, target: Config) -> None:
        await self._set_mode(mode_of(target))
        self._confirmed("permission_mode", target["permission_mode"])

    async def _set_mode(self, mode: str) -> None:
        reply = await self._send("permission_mode", "set_permission_mode", mode=OWN_MODES[mode])
        if TRAITS.spellings.get(reply.get("mode", "")) != mode:
            raise ConfigRefused("permission_mode", f"Claude Code stayed in {reply.get('mode')}")

    async def _set_model(self, key: str, model: str | None) -> None:
        # Other aliases stay aliases, since a full id costs a request to check it.
        pinned = model and _bare(model) == _SWAPPED_IN_PLAN_MODE and self.resolve(model)
        await self._send(key, "set_model", model=pinned or model)

    async def _set_effort(self) -> None:
        settings = {"effortLevel": self.wanted.get("effort")}
        await self._send("effort", "apply_flag_settings", settings=settings)

    async def _send(self, key: str, subtype: str, **fields: object) -> Json:
        try:
            return await self._control(subtype, **fields)
        except RequestRefused as error:
            raise ConfigRefused(key, str(error)) from error

    async def _read_back(self) -> Config:
        """Update `held` and `defaults`. Returns the actual value of each key that differs."""
        reply = await self._control("get_settings")
        applied = reply.get("applied", {})
        self.rules_locked = _only_our_rules(reply)
        drifted = {}
        model_key, model = model_of(self.wanted)
        if model and not self._is_model(model, applied.get("model") or ""):
            drifted[model_key] = applied.get("model")
        if self.wanted.get("effort") not in (None, applied.get("effort")):
            drifted["effort"] = applied.get("effort")
        for key in _READ_BACK:
            _put(self._provider.held, key, drifted.get(key, self.wanted.get(key)))
        unset = [key for key in ("model", "effort") if key not in self.wanted]
        self._provider.defaults = {key: applied[key] for key in unset if applied.get(key)}
        return drifted

    def _is_model(self, asked: str, actual: str) -> bool:
        name = _bare(asked)
        family = name.isalpha() and name in actual
        return _bare(self.resolve(name)) == _bare(actual) or family or name in _CHOOSERS

    def _require(self, drifted: Config) -> None:
        for key, actual in drifted.items():
            instead = f"uses {actual}" if actual else "offers none for this model"
            raise ConfigRefused(key, f"asked for {self.wanted[key]}, but Claude Code {instead}")

    def _confirmed(self, key: str, value: object) -> None:
        _put(self.wanted, key, value)
        _put(self._provider.held, key, value)


def _only_our_rules(settings: Json) -> bool:
    """An organisation's managed settings outrank ours, and may let allow rules back in."""
    return any(
        source["source"] == "policySettings"
        and source["settings"].get("allowManagedPermissionRulesOnly")
        and not source["settings"].get("permissions", {}).get("allow")
        for source in settings.get("sources", [])
    )


def _bare(model: str) -> str:
    """Without the suffix that picks a context size, as in `opus[1m]`."""
    return model.lower().partition("[")[0]


def _put(config: Config, key: str, value: object) -> None:
    if value is None:
        config.pop(key, None)
    else:
        config[key] = value
