"""The former place of `midflight_shared.sessions.large_values`."""

from midflight_shared.sessions.large_values import PIECE_BYTES, LargeValues, Piece

__all__ = ["PIECE_BYTES", "LargeValues", "Piece"]
