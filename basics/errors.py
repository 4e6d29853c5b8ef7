"""The errors that commands report without a traceback, and helpers for their messages."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class UserError(ValueError):
    """Bad input or settings. Commands print the message alone and exit with status 2."""

    def __init__(self, message: str = "", field: str | None = None) -> None:
        super().__init__(message)
        self.field = field
        """The argument at fault, where that is known."""


class Failure(RuntimeError):
    """Work that broke for a known reason, told in the message. Commands exit with status 1."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A hint to append to a message: the nearest known word, or nothing."""
    nearest = get_close_matches(word, list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def excerpt(value: object, limit: int = 60) -> str:
    """A value quoted for a message, never at full length."""
    text = repr(value)
    return text if len(text) <= limit else text[: limit - 3] + "..."


def first_line(error: object) -> str:
    """The cause in a library's error, without the advice that follows it."""
    return str(error).strip().partition("\n")[0]


def last_line(error: object) -> str:
    """The cause in an error whose message is a traceback, as those of Ray's workers are."""
    return str(error).strip().rpartition("\n")[2]


def explain(error: "ValidationError") -> str:
    """The first thing that pydantic found wrong, as one plain sentence."""
    first = error.errors()[0]
    field = ".".join(str(part) for part in first["loc"])
    if first["type"] == "value_error":
        problem = str(first["ctx"]["error"])
    else:
        problem = f"{first['msg']}, got {excerpt(first['input'])}."
    return f"{field}: {problem}" if field else problem
