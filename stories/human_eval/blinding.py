"""Make a blind sheet: draw and shuffle the items, and hide which system wrote what."""

import random
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from string import ascii_uppercase

from basics.seeds import derive
from basics.terminal import say, warn
from stories.human_eval.alignment import SheetItem
from stories.human_eval.criteria import Criterion, instructions
from stories.human_eval.key import CODE, KeyEntry, SheetKey
from stories.human_eval.systems import System
from stories.readers.normalisation import detokenise, is_tokenised

NO_PAIR = "n/a"
# No vowels and no digits, so that a sheet's name is never a word, a date or a number.
_NAME_LETTERS = "bcdfghjklmnpqrstvwxz"


@dataclass(frozen=True)
class Sheet:
    """The contents of a sheet, before it is written as xlsx or CSV."""

    instructions: list[str]
    header: list[str]
    items: list[list[list[str]]]
    """The rows of each item."""
    key: SheetKey


def blind(
    systems: Sequence[System],
    items: Sequence[SheetItem],
    criteria: list[Criterion],
    *,
    seed: int,
    limit: int | None,
    order: bool,
) -> Sheet:
    chance = random.Random(derive("sheet", seed))
    drawn = chance.sample(items, min(limit or len(items), len(items)))
    if limit and limit > len(items):
        warn(f"There are only {len(items):,} items, fewer than --limit.")
    shuffles = [chance.sample(list(item.candidates), len(systems)) for item in drawn]
    # The name depends on all the contents, so no other key fits, even one with the same seed.
    letters = random.Random(derive(seed, repr((drawn, shuffles, criteria, order))))
    name = "".join(letters.choices(_NAME_LETTERS, k=6))
    numbers = [f"{number:0{len(str(len(drawn)))}}" for number in range(1, len(drawn) + 1)]
    key = SheetKey(
        sheet=name,
        seed=seed,
        systems={system.name: str(system.path) for system in systems},
        criteria=criteria,
        items=[
            _entries(item, shuffle, f"{name}-{number}", order)
            for item, shuffle, number in zip(drawn, shuffles, numbers, strict=True)
        ],
    )
    noun, pairs = "plan" if systems[0].has_plans else "story", key.order_columns
    disguise = _disguise(systems)
    # Every cell starts with text of ours, so no spreadsheet takes it for a formula or a date.
    rows = [
        [
            [entry.code, f"Item {number}", f"Input: {disguise(item.input)}"]
            + [_numbered([disguise(part) for part in item.candidates[system].parts])]
            + [""] * (len(criteria) + entry.pairs)
            + [NO_PAIR] * (len(pairs) - entry.pairs)
            for system, entry in entries.items()
        ]
        for item, entries, number in zip(drawn, key.items, numbers, strict=True)
    ]
    header = [CODE, "item", "input", noun, *(criterion.column for criterion in criteria), *pairs]
    return Sheet(instructions(criteria, len(systems), noun, bool(pairs)), header, rows, key)


def _entries(
    item: SheetItem, shuffle: Sequence[str], prefix: str, order: bool
) -> dict[str, KeyEntry]:
    # If only the stories with an order had cells to label, the cells would point them out.
    labelled = order and any(candidate.asked for candidate in item.candidates.values())
    entries = {}
    for letter, system in zip(ascii_uppercase, shuffle, strict=False):
        candidate = item.candidates[system]
        pairs = max(len(candidate.parts) - 1, 0) if labelled else 0
        code = f"{prefix}-{letter}"
        entries[system] = KeyEntry(
            code=code, line=candidate.line, pairs=pairs, asked=candidate.asked
        )
    return entries


def _disguise(systems: Sequence[System]) -> Callable[[str], str]:
    """A function that removes the habits of typing, such as lower case, that give a system away."""
    texts = [[" ".join(c.parts) for c in system.candidates if c.parts] for system in systems]
    spaced = any(is_tokenised(text) for own in texts for text in own)
    uncased = [2 * sum(text == text.lower() for text in own) > len(own) for own in texts]
    lower = any(uncased) and not all(uncased)
    if lower:
        say(f"{systems[uncased.index(True)].path} is in lower case, so the whole sheet is.")

    def disguise(text: str) -> str:
        text = re.sub("[\ufffe\uffff]", "", text)  # XML forbids these, and cleaning leaves them.
        text = " ".join(detokenise(text).split()) if spaced else text
        return text.lower() if lower else text

    return disguise


def _numbered(parts: Sequence[str]) -> str:
    return "\n".join(f"[{at}] {part}" for at, part in enumerate(parts, start=1)) or "[no text]"
