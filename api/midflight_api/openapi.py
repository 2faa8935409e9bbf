"""The OpenAPI document, corrected for what the guard and the error handlers do."""

import json
import re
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
        events = event_schemas()
        schemas |= {**events, **schemas, "Event": events["Event"]}
        _let_fields_be_left_out(spec)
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


def _let_fields_be_left_out(spec: dict[str, Any]) -> None:
    """Generators make a field with a `default` required, which is right only in most replies."""
    schemas = spec["components"]["schemas"]
    operations = [one for by_method in spec["paths"].values() for one in by_method.values()]
    sent = _named_in([one.get("requestBody") for one in operations])
    while more := _named_in([schemas[name] for name in sent]) - sent:
        sent |= more
    for name, schema in schemas.items():
        for field in schema.get("properties", {}).values():
            if "default" not in field:
                continue
            if field["default"] is None:
                del field["default"]
            elif name in sent or name == "Event":
                default = f"Default: `{json.dumps(field.pop('default'))}`."
                field["description"] = f"{field.get('description', '')} {default}".strip()


def _named_in(part: object) -> set[str]:
    return set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(part)))
