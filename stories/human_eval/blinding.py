"""Draw and shuffle the items, and make the systems look alike."""

import random
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from string import ascii_uppercase

from basics.seeds import derive
from basics.terminal import say, warn
from stories.human_eval.aligning import Item
from stories.human_eval.criteria import Criterion, instructions
from stories.human_eval.key import CODE, Key, Slot
from stories.human_eval.outputs import System
from stories.readers.cleaning import detokenise, is_tokenised

NO_PAIR = "n/a"
# No vowels and no digits, so that a sheet's name is never a word, a date or a number.
_NAME_LETTERS = "bcdfghjklmnpqrstvwxz"


@dataclass(frozen=True)
class Form:
    """A sheet before it has a file format."""

    instructions: list[str]
    header: list[str]
    items: list[list[list[str]]]
    """The rows of each item."""
    key: Key


def blind(
    systems: Sequence[System],
    items: Sequence[Item],
    criteria: list[Criterion],
    *,
    seed: int,
    limit: int | None,
    order: bool,
) -> Form:
    chance = random.Random(derive("sheet", seed))
    drawn = chance.sample(items, min(limit or len(items), len(items)))
    if limit and limit > len(items):
        warn(f"There are only {len(items):,} items, fewer than --limit.")
    shuffles = [chance.sample(list(item.outputs), len(systems)) for item in drawn]
    # Named for all that it holds, so that no other key fits it, even one with the same seed.
    name = _name(derive(seed, repr((drawn, shuffles, criteria, order))))
    numbers = [f"{number:0{len(str(len(drawn)))}}" for number in range(1, len(drawn) + 1)]
    key = Key(
        sheet=name,
        seed=seed,
        systems={system.name: str(system.path) for system in systems},
        criteria=criteria,
        items=[
            _slots(item, shuffle, f"{name}-{number}", order)
            for item, shuffle, number in zip(drawn, shuffles, numbers, strict=True)
        ],
    )
    noun, pairs = "plan" if systems[0].has_plans else "story", key.order_columns
    even = _evener(systems)
    # Every cell starts with text of ours, so no spreadsheet takes it for a formula or a date.
    rows = [
        [
            [slot.code, f"Item {number}", f"Input: {even(item.input)}"]
            + [_numbered([even(part) for part in item.outputs[system].parts])]
            + [""] * (len(criteria) + slot.pairs)
            + [NO_PAIR] * (len(pairs) - slot.pairs)
            for system, slot in slots.items()
        ]
        for item, slots, number in zip(drawn, key.items, numbers, strict=True)
    ]
    header = [CODE, "item", "input", noun, *(criterion.column for criterion in criteria), *pairs]
    return Form(instructions(criteria, len(systems), noun, bool(pairs)), header, rows, key)


def _slots(item: Item, shuffle: Sequence[str], prefix: str, order: bool) -> dict[str, Slot]:
    # If only the stories with an order had cells to label, the cells would point them out.
    labelled = order and any(output.asked for output in item.outputs.values())
    slots = {}
    for letter, system in zip(ascii_uppercase, shuffle, strict=False):
        output = item.outputs[system]
        pairs = max(len(output.parts) - 1, 0) if labelled else 0
        code = f"{prefix}-{letter}"
        slots[system] = Slot(code=code, line=output.line, pairs=pairs, asked=output.asked)
    return slots


def _evener(systems: Sequence[System]) -> Callable[[str], str]:
    """Removes from every system's text the habits of typing that only some of them have."""
    texts = [[" ".join(o.parts) for o in system.outputs if o.parts] for system in systems]
    spaced = any(is_tokenised(text) for own in texts for text in own)
    uncased = [2 * sum(text == text.lower() for text in own) > len(own) for own in texts]
    lower = any(uncased) and not all(uncased)
    if lower:
        say(f"{systems[uncased.index(True)].path} is in lower case, so the whole sheet is.")

    def even(text: str) -> str:
        text = re.sub("[\ufffe\uffff]", "", text)  # XML forbids these, and cleaning leaves them.
        text = " ".join(detokenise(text).split()) if spaced else text
        return text.lower() if lower else text

    return even


def _numbered(parts: Sequence[str]) -> str:
    return "\n".join(f"[{at}] {part}" for at, part in enumerate(parts, start=1)) or "[no text]"


def _name(number: int) -> str:
    return "".join(random.Random(number).choices(_NAME_LETTERS, k=6))
