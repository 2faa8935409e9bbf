"""JSON that every database and every client can take, whatever an agent wrote."""

from typing import Any

import orjson

# Below the nesting that orjson writes and pydantic reads.
_DEEPEST = 100


def encode(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:
        return orjson.dumps(_tamed(value, longest=None))


def encode_within(data: dict[str, Any], limit: int) -> bytes:
    encoded = encode(data)
    return encoded if len(encoded) <= limit else encode_cut(data, limit)


def encode_cut(data: dict[str, Any], limit: int) -> bytes:
    """An object that is too large, with its long texts cut to fit, and marked `truncated`."""
    longest = limit - min(512, limit // 4)
    while longest >= 16:
        encoded = orjson.dumps({**_tamed(data, longest), "truncated": True})
        if len(encoded) <= limit:
            return encoded
        longest //= 2
    names = {key: data[key] for key in ("sessionUpdate", "id") if isinstance(data.get(key), str)}
    return orjson.dumps({**_tamed(names, 100), "truncated": True})


def _tamed(value: Any, longest: int | None, depth: int = 0) -> Any:
    if isinstance(value, str):
        # The round trip joins surrogate pairs that were split, and replaces lone ones.
        return value[:longest].encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, int) and value.bit_length() > 63:
        return None
    if not isinstance(value, dict | list):
        return value
    if depth >= _DEEPEST:
        return None
    if isinstance(value, list):
        return [_tamed(item, longest, depth + 1) for item in value[:longest]]
    return {_tamed(key, None): _tamed(item, longest, depth + 1) for key, item in value.items()}
