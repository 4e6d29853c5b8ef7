"""Which part of a corpus each story belongs to: training, validation or test."""

import math
from collections import Counter
from collections.abc import Sequence

from basics.errors import UserError, excerpt
from basics.seeds import derive
from stories.corpus import PARTS, Part

LARGEST_HELD_OUT = 0.25
"""A prompt that has more than this share of all stories stays in training, which needs them."""
FEW_STORIES = 10


def parse_shares(split: str) -> list[float]:
    try:
        shares = [float(share) for share in split.split(":")]
    except ValueError:
        shares = []
    if len(shares) != len(PARTS) or min(shares) < 0 or not 0 < sum(shares) < math.inf:
        raise UserError(f"--split takes three shares, such as 90:5:5, not {excerpt(split)}.")
    return shares


def can_hold_out(keys: Sequence[str]) -> bool:
    """A few prompts with many stories each are only instructions, which training cannot spare."""
    most = max(FEW_STORIES, LARGEST_HELD_OUT * len(keys))
    return sum(size <= most for size in Counter(keys).values()) > 1


def draw_parts(keys: Sequence[str], shares: Sequence[float], seed: int) -> list[Part]:
    """Each story's part. Stories with one key, which is that of their prompt, stay together.

    A part depends on the key and the seed alone, so it stays as the corpus grows. Only a part that
    would be empty takes stories from another.
    """
    sizes = Counter(keys)
    draws = {key: derive(seed, "split", key) / 2**63 * sum(shares) for key in sizes}
    members: dict[Part, list[str]] = {part: [] for part in PARTS}
    for key, draw in draws.items():
        is_large = shares[0] and sizes[key] > max(1, LARGEST_HELD_OUT * len(keys))
        at = 0 if is_large or draw < shares[0] else 1 if draw < shares[0] + shares[1] else 2
        members[PARTS[at]].append(key)
    for at, part in enumerate(PARTS):
        # A part gives up its last stories only to one that training needs more.
        donors = [members[p] for n, p in enumerate(PARTS) if len(members[p]) > (n <= at)]
        if shares[at] and not members[part] and donors:
            donor = max(reversed(donors), key=len)
            donor.remove(moved := min(donor, key=lambda key: (sizes[key], -draws[key])))
            members[part].append(moved)
    parts = {key: part for part, own in members.items() for key in own}
    return [parts[key] for key in keys]
