"""Adding up token counts, where null means unknown."""

from midflight.types import Usage


def add_usage(one: Usage, other: Usage) -> Usage:
    total = dict(one)
    for name, amount in other:
        if amount is not None:
            total[name] = (total[name] or 0) + amount
    return Usage(**total)
