"""Slicing a sequence into batches."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TypeVar

T = TypeVar("T")


def batches(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[part] for part in slices(len(items), size)]


def slices(length: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, length, size)]


def even_slices(size: int, count: int) -> list[slice]:
    return [slice(*ends) for ends in pairwise(size * n // count for n in range(count + 1))]


def token_slices(tokens: Sequence[int], most: int, count: int | None = None) -> list[slice]:
    """The fewest runs of examples that have `most` tokens or one example each, or else `count`."""
    starts, held = [0], 0
    for example, own in enumerate(tokens):
        if example and held + own > most:
            starts.append(example)
            held = 0
        held += own
    parts = [slice(*ends) for ends in pairwise([*starts[:count], len(tokens)])]
    while len(parts) < (count or 0):
        sizes = [(1 + sum(tokens[part])) * (part.stop - part.start > 1) for part in parts]
        largest = parts[at := sizes.index(max(sizes))]
        middle = (largest.start + largest.stop) // 2
        parts[at : at + 1] = slice(largest.start, middle), slice(middle, largest.stop)
    return parts
