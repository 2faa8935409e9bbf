"""Lists everything that a user's program can name. Run it to record a release.

It imports only names that the first release has, so that it runs there too.
"""

import inspect
import tempfile
from pathlib import Path

import typer
from pydantic import BaseModel

import midflight
from midflight import cli, errors, types
from midflight_api.app import create_app
from midflight_shared.node import Node
from midflight_shared.operator_file import OperatorFile
from midflight_shared.rules.keys import KEYS
from midflight_shared.settings import Settings


def surface():
    parts = (_routes(), _package(), _commands(cli.app), _settings())
    return sorted({line for part in parts for line in part})


def _routes():
    with tempfile.TemporaryDirectory() as folder:
        # Nothing is served, so Redis is never called.
        spec = create_app(Node(Settings(data_dir=Path(folder)))).openapi()
    for path, operations in spec["paths"].items():
        for method, operation in operations.items():
            route = f"route {method.upper()} {path}"
            yield from (f"{route} -> {code}" for code in operation["responses"] if code[0] == "2")
            for parameter in operation.get("parameters", ()):
                default = parameter["schema"].get("default")
                yield f"{route} {parameter['in']} {parameter['name']} = {default}"
    for name, schema in spec["components"]["schemas"].items():
        yield from (f"field {name}.{field}" for field in schema.get("properties", ()))
    yield from (f"key {key}" for key in KEYS)


def _package():
    for module in (types, errors):
        for name, value in vars(module).items():
            if name.isidentifier() and name[0] != "_" and _is_ours(value):
                yield f"python {module.__name__}.{name}"
                fields = getattr(value, "model_fields", ())
                yield from (f"python {module.__name__}.{name}.{field}" for field in fields)
    for name in midflight.__all__:
        yield f"python midflight.{name}"
        yield from _methods(name, getattr(midflight, name))


def _is_ours(value):
    return inspect.isclass(value) and value.__module__.startswith("midflight.")


def _methods(name, kind):
    for attribute in dir(kind):
        inherited = hasattr(BaseModel, attribute) or hasattr(Exception, attribute)
        if attribute != "__init__" and (attribute.startswith("_") or inherited):
            continue
        yield f"python {name}.{attribute}"
        if inspect.isfunction(method := getattr(kind, attribute)):
            for place, one in enumerate(inspect.signature(method).parameters.values()):
                position = f" at {place}" if one.kind is one.POSITIONAL_OR_KEYWORD else ""
                yield f"python {name}.{attribute}({one.name}){position}"
                if one.default is not one.empty:
                    yield f"python {name}.{attribute}({one.name} = {one.default!r}){position}"


def _commands(app):
    def walk(path, command):
        yield f"command {path}"
        for parameter in command.params:
            for flag in (*parameter.opts, *parameter.secondary_opts):
                yield f"command {path} {flag} = {parameter.default!r}"
        for name, inner in getattr(command, "commands", {}).items():
            yield from walk(f"{path} {name}", inner)

    return walk("midflight", typer.main.get_command(app))


def _settings():
    for name, field in Settings.model_fields.items():
        yield f"setting MIDFLIGHT_{name.upper()} = {field.default!r}"
    schema = OperatorFile.model_json_schema()
    yield from (f"file {name}" for name in schema["properties"])
    provider = schema["$defs"]["ProviderDefinition"]["properties"]
    yield from (f"file providers.NAME.{name}" for name in provider)


if __name__ == "__main__":
    print("\n".join(surface()))
