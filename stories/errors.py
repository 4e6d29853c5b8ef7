"""The error for mistakes that the user can mend."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """Bad input or settings. Commands print the message alone and exit with status 2."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A hint to append to a message: the nearest known word, or nothing."""
    nearest = get_close_matches(word, list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def excerpt(value: object, limit: int = 60) -> str:
    """A value quoted for a message, never at full length."""
    text = repr(value)
    return text if len(text) <= limit else text[: limit - 3] + "..."
