"""What an agent offers, found by opening a session and trying each model."""

import asyncio
from contextlib import suppress

from midflight.types import Model
from midflight_shared.rules.providers.traits import Catalog
from midflight_workers.errors import ConfigRefused, ProviderError
from midflight_workers.providers.acp.connection import Connection, LoginRequired
from midflight_workers.providers.acp.options import CATEGORIES
from midflight_workers.providers.process.wire import string

EFFORTS_SECONDS = 5.0
_RESTORE_SECONDS = 2.0


async def discover(connection: Connection) -> Catalog:
    version = string(connection.info.get("version"))
    try:
        await connection.open_new()
    except LoginRequired as error:
        # A session may bring its own key. Its model is then checked when its process starts.
        return Catalog(
            version=version, accepts_unlisted=True, logged_in=False, login_hint=str(error)
        )
    options = connection.options
    default, names = options.current("model"), options.choices("model")
    if not names and options.get("effort"):  # efforts are listed by model, so name the only one
        default = default or "default"
        names = {default: None}
    offered = {key: bool(options.get(key)) for key in CATEGORIES}
    efforts = await _efforts_by_model(connection, default)
    # A model that was not reached may take any; the read-back catches a wrong one.
    any_effort = list(dict.fromkeys(effort for listed in efforts.values() for effort in listed))
    offered["effort"] = bool(any_effort)
    return Catalog(
        models=[
            Model(id=model, name=name, efforts=efforts.get(model, any_effort))
            for model, name in names.items()
        ],
        default_model=default,
        unsupported={key: "The agent has no such setting" for key in offered if not offered[key]},
        version=version,
    )


async def _efforts_by_model(
    connection: Connection, default: str | None
) -> dict[str | None, list[str]]:
    options = connection.options
    efforts = {default: list(options.choices("effort"))}
    if not (models := options.choices("model")):
        return efforts
    with suppress(TimeoutError, ProviderError):  # one bad model must not hide the list
        async with asyncio.timeout(EFFORTS_SECONDS):
            for model in models:
                if model != default:
                    with suppress(ConfigRefused):
                        await connection.select("model", model)
                        efforts[model] = list(options.choices("effort"))
    if default:
        # Some agents save the last choice as the user's default.
        with suppress(TimeoutError, ProviderError):
            await asyncio.wait_for(connection.select("model", default), _RESTORE_SECONDS)
    return efforts
