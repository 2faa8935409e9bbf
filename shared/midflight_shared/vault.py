"""Encryption of what is stored, such as secrets and the providers' own history."""

import hashlib
import os

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

KEY_BYTES = 32
_NONCE_BYTES = 12


def derive_key(secret_key: str, salt: bytes) -> bytes:
    # The operator's key may be any string, so make guessing it slow.
    return hashlib.scrypt(secret_key.encode(), salt=salt, n=2**14, r=8, p=1, dklen=KEY_BYTES)


class Vault:
    """AES-256-GCM. `context` binds a value to its row, so rows cannot be swapped."""

    def __init__(self, key: bytes) -> None:
        self._cipher = AESGCM(key)

    def seal(self, plain: bytes, context: str) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, plain, context.encode())

    def open(self, sealed: bytes, context: str) -> bytes:
        """Raises `cryptography.exceptions.InvalidTag` for another key's or damaged data."""
        return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], context.encode())
