"""Derive each seed from its purpose, so that no result depends on the order of the work."""

import hashlib
import secrets


def fresh_seed() -> int:
    return secrets.randbelow(2**31)


def derive(*purpose: int | str) -> int:
    """A 63-bit seed that is the same in every process and release."""
    digest = hashlib.blake2b("\0".join(map(str, purpose)).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1
