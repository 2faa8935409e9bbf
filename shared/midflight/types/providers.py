"""Providers, and the models that they offer."""

from typing import Any

from pydantic import BaseModel, Field

from midflight.types.common import Page


class KeyInfo(BaseModel):
    supported: bool
    applied: str | None = Field(description="`hot`, `turn` (with the next prompt) or `rebuild`.")
    mid_turn: bool = Field(description="Whether a running turn can take the change.")
    admin_only: bool
    bites: str | None = Field(description="When a change takes effect, in words.")
    note: str = Field(description="How it is applied, or why it is unsupported.")
    value_schema: dict[str, Any] = Field({}, description="The JSON Schema of the key's value.")


class ProviderStatus(BaseModel):
    """What one worker found of a provider."""

    worker: str
    problem: str | None = Field(description="Why the worker cannot run it, with the remedy.")


class Provider(BaseModel):
    name: str
    kind: str
    default: bool
    chosen: bool = Field(False, description="Whether the operator's file names it as the default.")
    demo: bool = Field(description="Whether this is the built-in keyless demo.")
    available: bool = Field(description="Whether a live worker has its program.")
    requires_model: bool
    steerable: bool = Field(False, description="Whether a running turn can be told more.")
    permission_modes: list[str]
    keys: dict[str, KeyInfo]
    workers: list[ProviderStatus]


class Model(BaseModel):
    id: str
    name: str | None = None
    efforts: list[str] = []
    alias_of: str | None = Field(None, description="The id that is called under this name.")


class Models(Page[Model]):
    default_model: str | None
    accepts_unlisted: bool = Field(description="Whether ids outside `items` are legal.")
    version: str | None = Field(description="The version of the provider's program.")
    logged_in: bool | None = Field(description="Null where the provider does not say.")
    login_hint: str | None
