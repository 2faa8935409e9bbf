"""Output schemas. A process takes one at its start, and offers it to the model as a tool."""

from midflight_workers.providers.base import Json

BACKGROUND_STOPPED = (
    "Claude Code was restarted to be rid of an earlier turn's output schema, "
    "which stopped its background work."
)


def tool_schema(schema: Json | None) -> Json | None:
    """None for a schema that a tool cannot have, since a tool's input is an object."""
    if schema is None or schema.get("type") != "object":
        return None
    # Claude Code leaves the tool out if the schema names a newer draft than 7.
    return {keyword: value for keyword, value in schema.items() if keyword != "$schema"}
