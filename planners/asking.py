"""Checks on what a caller asks of any planner."""

import math
import secrets
from collections.abc import Sequence
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from stories.errors import UserError, excerpt, explain
from stories.readers.cleaning import clean
from stories.seeds import derive

T = TypeVar("T")
P = TypeVar("P", bound=BaseModel)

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


def seeded(texts: Sequence[str], n: int | None, seed: int | None) -> list[tuple[str, int]]:
    """Each text `n` times, with seeds that do not depend on the other texts."""
    check_count("n", 1 if n is None else n, 1, MAX_N)
    bases = [fresh_seed() if seed is None else seed for _ in texts]
    pairs = zip(texts, bases, strict=True)
    return [(text, derive(base, text, k)) for text, base in pairs for k in range(n or 1)]


def read_plans(kind: type[P], plan: object, count: int) -> list[P]:
    """A plan for each of `count` texts, from one plan or a list, as objects or plain fields."""
    plans = list(plan) if isinstance(plan, list | tuple) else [plan] * count
    if len(plans) != count:
        raise UserError(f"There are {len(plans)} plans for {count} texts.")
    try:
        # Through plain fields, so that a plan edited in place is checked again.
        return [kind.model_validate(dict(p) if isinstance(p, kind) else p) for p in plans]
    except ValidationError as error:
        raise UserError(f"The plan is not valid. {explain(error)}") from error


def shaped(
    results: list[T], text: str | Sequence[str], n: int | None
) -> T | list[T] | list[list[T]]:
    """Results as they were asked for: a list for a list of inputs, and a list for each with `n`."""
    if n is None:
        return results[0] if isinstance(text, str) else results
    grouped = [results[start : start + n] for start in range(0, len(results), n)]
    return grouped[0] if isinstance(text, str) else grouped
