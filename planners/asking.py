"""Checks on what a caller asks of any planner."""

import math
from collections.abc import Sequence
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from basics.errors import UserError, excerpt, explain
from basics.seeds import derive, fresh_seed
from planners.decoding.inputs import SamplingParams
from planners.limits import MAX_BANNED, MAX_BANNED_LENGTH, MAX_BEAMS, MAX_LENGTH, MAX_N, MAX_TEXT
from stories.readers.cleaning import clean

T = TypeVar("T")
P = TypeVar("P", bound=BaseModel)

UNIFORM = 1e6
"""A higher temperature would change nothing, until it overflows."""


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
            raise UserError(
                "The text is empty. Give an opening sentence, a prompt or a title.", "text"
            )
    return cleaned


def check_count(name: str, value: object, least: int, most: int) -> None:
    if not isinstance(value, int) or not least <= value <= most:
        raise UserError(f"{name} must be from {least} to {most:,}, not {excerpt(value)}.", name)


def read_sentences(sentences: Sequence[str] | None) -> list[str]:
    """The story so far, cleaned as the training stories were."""
    given = _strings("sentences", sentences, MAX_LENGTH, MAX_TEXT)
    if "" in given:
        raise UserError(f"Sentence {given.index('') + 1} is empty.", "sentences")
    return given


def length_after(so_far: Sequence[str], usual: int) -> int:
    """A story's default length: the usual one, and in any case longer than it is so far."""
    return max(usual, min(len(so_far) + 1, MAX_LENGTH))


def read_banned(words: Sequence[str] | None) -> list[str]:
    return list(filter(None, _strings("banned_words", words, MAX_BANNED, MAX_BANNED_LENGTH)))


def _strings(name: str, values: Sequence[str] | None, most: int, longest: int) -> list[str]:
    values = () if values is None else values
    if not isinstance(values, list | tuple) or not all(isinstance(v, str) for v in values):
        raise UserError(f"{name} must be a list of strings, not {excerpt(values)}.", name)
    if len(values) > most or any(len(value) > longest for value in values):
        raise UserError(f"{name} takes at most {most}, of {longest:,} characters each.", name)
    return list(map(clean, values))


def strategies(
    temperatures: Sequence[float], top_k: int | None, top_p: float, beams: int
) -> list[SamplingParams]:
    """A strategy for each stage, given its temperature. Options that none uses are refused."""
    for value in temperatures:
        if not (value == 0 or 0.001 <= value < math.inf):
            problem = f"A temperature must be 0 (greedy) or at least 0.001, not {value}."
            raise UserError(problem, "temperature")
    check_count("beams", beams, 1, MAX_BEAMS)
    check_count("top_k", 1 if top_k is None else top_k, 1, 10**6)
    if not 0 < top_p <= 1:
        raise UserError(f"top_p must be above 0 and at most 1, not {top_p}.", "top_p")
    if beams > 1 and all(temperatures):
        raise UserError("Beam search needs a temperature of 0.", "beams")
    if (top_k or top_p < 1) and not any(temperatures):
        raise UserError("top_k and top_p need a temperature above 0.", "temperature")
    return [SamplingParams(min(value, UNIFORM), top_k, top_p, beams) for value in temperatures]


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
