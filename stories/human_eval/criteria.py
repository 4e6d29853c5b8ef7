"""What judges are asked, and the instructions that say so."""

import re
from collections.abc import Sequence

from pydantic import BaseModel

from basics.errors import UserError, excerpt, suggest

BEST_RATING = 5

_QUESTIONS = {
    "relevance": "How closely does it keep to the input?",
    "interestingness": "How much does it make you want to read on?",
    "coherence": "Does each part follow sensibly from the others?",
    "overall": "All things considered, how good is it?",
}
_FOR_PLANS = ["relevance", "coherence"]
_ORDER = [
    "order 1-2 and so on: when did the main event of sentence [1] happen, compared with that of"
    " sentence [2]? Write before, after or vague. Skip the cells marked n/a.",
    "before: the first of the two happened earlier, as in [1] It rained. [2] Then it cleared.",
    "after: the first happened later, so the second goes back in time, as in [1] The street was"
    " wet. [2] It had rained all night.",
    "vague: you cannot tell, or they happened together.",
]


class Criterion(BaseModel):
    name: str
    rated: bool = False
    """Whether each story is rated on its own, instead of ranked against the others."""

    @property
    def column(self) -> str:
        return f"{self.name} {'rating' if self.rated else 'rank'}"


def parse_criteria(criteria: str | None, rate: str, *, plans: bool) -> list[Criterion]:
    usual = _FOR_PLANS if plans else list(_QUESTIONS)
    names, rated = usual if criteria is None else _names(criteria), _names(rate)
    if not names:
        raise UserError("--criteria takes at least one name, as in coherence,overall.")
    for name in names:
        # Plain letters survive every encoding that a judge may save in, and start no formula.
        if not re.fullmatch(r"[a-z]+(?: [a-z]+)*", name) or name == "order":
            raise UserError(
                f"--criteria cannot take {excerpt(name)}. Use the letters a to z and spaces,"
                " and any name but 'order'."
            )
    if stray := next((name for name in rated if name not in names), None):
        raise UserError(
            f"--rate names {excerpt(stray)}, which is not among --criteria.{suggest(stray, names)}"
        )
    return [Criterion(name=name, rated=name in rated) for name in names]


def instructions(criteria: Sequence[Criterion], systems: int, noun: str, order: bool) -> list[str]:
    lines = [
        f"Each item has {systems} rows, each with a {noun} made from the same input. Read them all"
        " before you answer. They are shuffled anew in every item, so their letters mean nothing.",
    ]
    if noun == "plan":
        lines.append("A plan lists the events of a story that is yet to be written.")
    for criterion in criteria:
        question = _QUESTIONS.get(criterion.name, f"How good is its {criterion.name}?")
        scale = (
            f"Rate each {noun} on its own, from 1 (worst) to {BEST_RATING} (best)."
            if criterion.rated
            else f"Rank the item's rows from 1 (best) to {systems} (worst). Equals share a rank."
        )
        lines.append(f"{criterion.column}: {question} {scale}")
    closing = "Work alone. Leave empty what you do not judge. Keep the codes and the headings."
    return [*lines, *(_ORDER if order else []), closing]


def _names(option: str) -> list[str]:
    return list(dict.fromkeys(filter(None, (name.strip() for name in option.lower().split(",")))))
