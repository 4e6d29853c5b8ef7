"""Checks on what a caller asks of any planner."""

import math
import secrets
from collections.abc import Sequence
from typing import TypeVar

from stories.errors import UserError, excerpt
from stories.readers.cleaning import clean

T = TypeVar("T")

MAX_TEXT = 2000
"""Characters."""
MAX_LENGTH = 100
"""Sentences."""
MAX_N = 1000


def read_texts(text: str | Sequence[str]) -> list[str]:
    """The inputs, cleaned as the training stories were."""
    cleaned = []
    for given in [text] if isinstance(text, str) or not isinstance(text, Sequence) else text:
        if not isinstance(given, str):
            raise UserError(f"The text must be a string, not {excerpt(given)}.")
        if len(given) > MAX_TEXT:
            raise UserError(f"The text has {len(given):,} characters; the limit is {MAX_TEXT:,}.")
        cleaned.append(clean(given))
        if not cleaned[-1]:
            raise UserError("The text is empty. Give an opening sentence, a prompt or a title.")
    return cleaned


def check_count(name: str, value: object, least: int, most: int) -> None:
    if not isinstance(value, int) or not least <= value <= most:
        raise UserError(f"{name} must be from {least} to {most:,}, not {excerpt(value)}.")


def check_temperature(value: float) -> None:
    if not (value == 0 or (math.isfinite(value) and value >= 0.001)):
        raise UserError(f"A temperature must be 0 (greedy) or at least 0.001, not {value}.")


def fresh_seed() -> int:
    return secrets.randbelow(2**31)


def shaped(
    results: list[T], text: str | Sequence[str], n: int | None
) -> T | list[T] | list[list[T]]:
    """Results as they were asked for: a list for a list of inputs, and a list for each with `n`."""
    if n is None:
        return results[0] if isinstance(text, str) else results
    grouped = [results[start : start + n] for start in range(0, len(results), n)]
    return grouped[0] if isinstance(text, str) else grouped
