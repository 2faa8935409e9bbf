"""The program behind `output_checks`: reads a request, and writes its problem or null."""

import resource
import sys
from typing import Any

import orjson
from jsonschema import Draft202012Validator, SchemaError
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from midflight_shared.rules.outputs import value_in

_DEEPEST = 64  # a turn holds both, and every client must be able to read it
_LONGEST_QUOTE = 300
_NO_OTHER_DOCUMENTS: Registry[Any] = Registry()  # without one, `jsonschema` fetches references


def schema_problem(schema: dict[str, Any]) -> str | None:
    if _too_deep(schema):
        return f"it is nested more than {_DEEPEST} levels deep"
    if not (draft := _draft_of(schema)):
        return "$schema: it names no known draft of JSON Schema"
    try:
        draft.check_schema(schema)
        root = Resource.from_contents(schema, default_specification=DRAFT202012)
        _resolve_references(root, _NO_OTHER_DOCUMENTS.resolver_with_root(root))
    except SchemaError as error:
        return f"{error.json_path}: {_shortened(error.message)}"
    except Unresolvable as error:
        return f"the reference {_shortened(error.ref)!r} is not in the schema, and none is fetched"
    return None


def value_problem(schema: dict[str, Any], message: str) -> str | None:
    try:
        value = value_in(message)
    except ValueError as error:
        return f"the last message is not JSON ({error})"
    if _too_deep(value):
        return f"the value is nested more than {_DEEPEST} levels deep"
    draft = _draft_of(schema) or Draft202012Validator
    misfit = next(iter(draft(schema, registry=_NO_OTHER_DOCUMENTS).iter_errors(value)), None)
    return f"{_shortened(misfit.json_path)}: {_shortened(misfit.message)}" if misfit else None


def _draft_of(schema: dict[str, Any]) -> type[Validator] | None:
    if "$schema" not in schema:
        return Draft202012Validator
    unknown: Any = None
    return validator_for(schema, default=unknown) if isinstance(schema["$schema"], str) else None


def _resolve_references(part: Resource[Any], resolver: Any) -> None:
    for keyword in ("$ref", "$dynamicRef"):
        if isinstance(part.contents, dict) and keyword in part.contents:
            resolver.lookup(part.contents[keyword])
    for inner in part.subresources():
        _resolve_references(inner, resolver.in_subresource(inner))


def _too_deep(value: Any, depth: int = 0) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return depth >= _DEEPEST or any(_too_deep(item, depth + 1) for item in items)


def _shortened(text: str) -> str:
    half = _LONGEST_QUOTE // 2  # a message quotes the value first, and then gives the reason
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:half]}…{text[-half:]}"


def main() -> None:
    seconds = int(sys.argv[1])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    request = orjson.loads(sys.stdin.buffer.read())
    try:
        problem = value_problem(**request) if "message" in request else schema_problem(**request)
    except Exception as error:  # such as a schema that refers to itself without end
        problem = f"the schema cannot be applied ({_shortened(repr(error))})"
    sys.stdout.buffer.write(orjson.dumps(problem))


if __name__ == "__main__":
    main()
