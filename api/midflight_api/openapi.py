"""The OpenAPI document, corrected for what the guard and the error handlers do."""

from typing import Any

from fastapi import FastAPI

from midflight.types import Problem
from midflight_api.event_schemas import event_schemas
from midflight_api.problems import MEDIA_TYPE

OPEN_PATHS = ("/health", "/ready", "/recovery/status")

_PROBLEM = {"content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}}


def describe_guard_and_problems(app: FastAPI) -> None:
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        spec = generate()
        schemas = spec["components"]["schemas"]
        for unused in ("HTTPValidationError", "ValidationError"):
            schemas.pop(unused, None)
        schemas["Problem"] = Problem.model_json_schema()
        for name, schema in event_schemas().items():
            schemas.setdefault(name, schema)
        spec["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        for path, operations in spec["paths"].items():
            for operation in () if path in OPEN_PATHS else operations.values():
                operation["security"] = [{"token": []}]
                responses = operation["responses"]
                responses.pop("422", None)
                responses.setdefault("4XX", {"description": "Refused; see `code`", **_PROBLEM})
                responses.setdefault("503", {"description": "Try again", **_PROBLEM})
        return spec

    app.openapi = openapi  # type: ignore[method-assign]
