"""A keyless ACP agent with scripted replies, for trying midflight. It calls no model."""
