"""The OpenAPI schemas of events, whose `type` says what their `data` holds."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from midflight.types.events import EVENT_DATA, Event

Schema = dict[str, Any]

_REF = "#/components/schemas/{model}"
_TEXT = {"type": ["string", "null"]}
_BLOCK = {
    "type": "object",
    "properties": {"type": {"type": "string"}, "text": {"type": "string"}},
    "required": ["type"],
    "additionalProperties": True,
}
_COMMON_UPDATE_FIELDS = {
    "content": {
        "description": "A chunk's content block, or a tool call's list of results.",
        "anyOf": [_BLOCK, {"type": "array", "items": _BLOCK}, {"type": "null"}],
    },
    **dict.fromkeys(("messageId", "toolCallId", "title", "kind", "status"), _TEXT),
}


def event_schemas() -> dict[str, Schema]:
    models: list[type[BaseModel]] = [Event, *EVENT_DATA.values()]
    _, found = models_json_schema([(model, "validation") for model in models], ref_template=_REF)
    schemas: dict[str, Schema] = found["$defs"]
    envelope = schemas["Event"]
    schemas["Update"]["properties"] |= _COMMON_UPDATE_FIELDS

    def variant(name: str, description: str, *required: str, **properties: Schema) -> Schema:
        schemas[name] = {
            "type": "object",
            "title": name,
            "description": description,
            "properties": envelope["properties"] | properties,
            "required": [*envelope["required"], *required],
        }
        return _ref(name)

    whole = {"type": "boolean", "const": False}
    known = {
        kind: variant(
            f"{model.__name__}Event",
            f"A whole `{kind}` event.",
            type={"type": "string", "const": kind},
            data=_ref(model.__name__),
            truncated=whole,
        )
        for kind, model in EVENT_DATA.items()
    }
    mapping = {kind: reference["$ref"] for kind, reference in known.items()}
    schemas["KnownEvent"] = {
        "oneOf": list(known.values()),
        "discriminator": {"propertyName": "type", "mapping": mapping},
    }
    cut = variant(
        "TruncatedEvent",
        "An event that was cut to the size limit. Its `data` may lack any field.",
        "truncated",
        truncated={"type": "boolean", "const": True},
    )
    later = variant(
        "LaterEvent",
        "An event of a type that a later release has added.",
        type={"type": "string", "not": {"enum": list(known)}},
        # TypeScript cannot rule this variant out by its `type`. With no fields, it hides no others.
        data={"type": "object"},
        truncated=whole,
    )
    envelope["oneOf"] = [_ref("KnownEvent"), cut, later]
    return schemas


def _ref(name: str) -> Schema:
    return {"$ref": _REF.format(model=name)}
