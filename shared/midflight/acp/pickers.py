"""A session's provider, model, effort and mode, as the editor's config options."""

import asyncio
from functools import partial

from acp import RequestError

from midflight import ApiError, AsyncClient, ReconfigureFailed
from midflight.acp.editor import Editor, Json
from midflight.acp.outages import patiently, will_pass
from midflight.types import Model, Models, Provider, Reconfigured, Session

_KEYS = {"mode": "permission_mode", "provider": "provider", "model": "model", "effort": "effort"}
_CATEGORIES = {"mode": "mode", "model": "model", "effort": "thought_level"}
_UNSET = "default"
_INVALID_PARAMS = -32602


class Pickers:
    def __init__(self, client: AsyncClient, editor: Editor) -> None:
        self._client = client
        self._session = client.session(editor.session_id)
        self._editor = editor
        self._lock = asyncio.Lock()  # so that an older state is never shown after a newer one
        self._providers: list[Provider] = []
        self._catalog: tuple[object, Models | None] | None = None
        self._own_generations: set[int] = set()
        self._title: str | None = None
        self.options: list[Json] = []

    @property
    def modes(self) -> Json | None:
        """The mode again, for editors that have no config options."""
        for option in self.options:
            if option["id"] == "mode":
                offered = [{"id": one["value"], "name": one["name"]} for one in option["options"]]
                return {"currentModeId": option["currentValue"], "availableModes": offered}
        return None

    async def read(self) -> Session:
        """For a reply that carries the options."""
        async with self._lock:
            self._providers = await self._client.providers()
            session = await self._session.get()
            self.options = await self._options_of(session)
            return session

    async def refresh(self) -> Session:
        """Tell the editor of whatever has changed."""
        async with self._lock:
            session = await self._session.get()
            await self._show(session)
            return session

    async def is_own(self, generation: int) -> bool:
        async with self._lock:  # an edit's event can come before its reply
            return generation in self._own_generations

    async def choose(self, option: str, value: str | bool) -> None:
        if option not in _KEYS:
            known = ", ".join(_KEYS)
            raise RequestError(_INVALID_PARAMS, f"There is no option {option!r}, only {known}.")
        key = _KEYS[option]
        removed = value == _UNSET and option in ("model", "effort")
        async with self._lock:
            try:
                edit = partial(self._session.configure, {key: None if removed else value})
                result = await patiently(edit)
            except ReconfigureFailed as error:
                result = error.result
            self._own_generations.add(result.session.generation)
            await self._show(result.session)
        if key in result.unsupported + result.failed:
            raise RequestError(_INVALID_PARAMS, f"{key} is not in force: {result.reasons[key]}")
        for doubted, doubt in result.warnings.items():
            await self._editor.say(f"{doubted}: {doubt}")
        held = _config_of(result.session).get(key)
        if key in result.deferred and (_is_held_up(result) or not (removed or held == value)):
            await self._editor.say(f"{key} = {value} is not in force yet. {result.reasons[key]}")
        elif removed and held:
            await self._editor.say(f"The session's default {key} is {held}.", "info")

    async def _show(self, session: Session) -> None:
        options, modes = self.options, self.modes or {}
        self.options = await self._options_of(session)
        if self.options != options:
            await self._editor.update("config_option_update", configOptions=self.options)
        if self.modes and (mode := self.modes["currentModeId"]) != modes.get("currentModeId"):
            await self._editor.update("current_mode_update", currentModeId=mode)
        if session.title != self._title:
            self._title = session.title
            await self._editor.update("session_info_update", title=session.title)

    async def _options_of(self, session: Session) -> list[Json]:
        config, catalog = _config_of(session), await self._models(session)
        defaults = session.observed.defaults if session.observed else {}
        if "provider" in session.drift:
            defaults = {}
        models: list[Model] = catalog.items if catalog else []
        model = config.get("model") or defaults.get("model") or (catalog and catalog.default_model)
        fitting = [one for one in models if one.id == model] or models
        efforts = [effort for one in fitting for effort in one.efforts]
        modes = [
            mode
            for p in self._providers
            if p.name == session.provider
            for mode in p.permission_modes
        ]
        offers: dict[str, tuple[object, dict[str, str]]] = {
            "mode": (config.get("permission_mode"), {mode: _in_words(mode) for mode in modes}),
            "provider": (
                session.provider,
                {p.name: p.name for p in self._providers if p.available},
            ),
            "model": (model, {one.id: one.name or one.id for one in models}),
            "effort": (
                config.get("effort"),
                {effort: _in_words(effort) for effort in ([_UNSET, *efforts] if efforts else ())},
            ),
        }
        return [
            _select(option, str(current or _UNSET), names, _KEYS[option] in session.drift)
            for option, (current, names) in offers.items()
            if current or names
        ]

    async def _models(self, session: Session) -> Models | None:
        """A program that cannot list its models leaves the other options usable."""
        subject = (session.provider, session.config.get("api_key"), session.config.get("env"))
        if not self._catalog or self._catalog[0] != subject:
            try:
                listed = await self._client.models(session.provider, session_id=session.id)
            except ApiError as error:
                if will_pass(error):
                    raise
                listed = None  # kept too, or each turn's end would wait for another probe
            self._catalog = subject, listed
        return self._catalog[1]


def _config_of(session: Session) -> Json:
    return {**session.config, "provider": session.provider}


def _is_held_up(result: Reconfigured) -> bool:
    """Otherwise a deferred key holds from the very next prompt, which is what was asked for."""
    session = result.session
    return bool(session.status != "idle" or session.on_fallback or result.refused)


def _in_words(name: str) -> str:
    return name.replace("_", " ").capitalize()


def _select(option: str, current: str, names: dict[str, str], pending: bool) -> Json:
    names.setdefault(current, current)
    return {
        "type": "select",
        "id": option,
        "name": option.capitalize(),
        "category": _CATEGORIES.get(option),
        "description": "The running program does not hold this yet." if pending else None,
        "currentValue": current,
        "options": [{"value": value, "name": name} for value, name in names.items()],
    }
