"""Match up what the systems made from the same input, by prompt, title or opening sentence."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from basics.errors import UserError, excerpt
from basics.terminal import say
from stories.human_eval.systems import Candidate, System
from stories.readers.normalisation import detokenise

InputKey = tuple[str, int]
"""An input without its case and punctuation, and a count to tell repeated titles apart."""


@dataclass(frozen=True)
class SheetItem:
    """One input, and what each system made from it."""

    input: str
    candidates: dict[str, Candidate]

    @property
    def has_flashback(self) -> bool:
        return any("after" in (candidate.asked or ()) for candidate in self.candidates.values())


def align(systems: Sequence[System], inputs: list[str] | None, common: bool) -> list[SheetItem]:
    source = "--inputs"
    if inputs is None:
        system, kind = _input_source(systems)
        source, inputs = str(system.path), system.inputs(kind)
    kinds = {system.name: _matching_kind(system, inputs) for system in systems}
    _check_openings(systems, kinds)
    keys = _keys(inputs)
    wanted = dict(zip(keys, inputs, strict=True))
    found = {}
    for system in systems:
        if matching := kinds[system.name]:
            found[system.name] = _by_input(system, matching, wanted, source, common)
        else:
            found[system.name] = _by_place(system, keys, source)
    items = [
        SheetItem(text, {name: candidates[key] for name, candidates in found.items()})
        for key, text in wanted.items()
        if all(key in candidates for candidates in found.values())
    ]
    if not items:
        raise UserError("The systems have no input in common. Run them on the same inputs.")
    if common:
        say(f"The systems have {len(items):,} inputs in common.")
    return items


def _input_source(systems: Sequence[System]) -> tuple[System, str]:
    """A system whose file holds the inputs, and their kind. A kind that all state is best."""
    stated = {kind: [s for s in systems if all(s.inputs(kind))] for kind in ("prompt", "title")}
    for kind, stating in stated.items():
        if len(stating) == len(systems):
            return stating[0], kind
    fullest = min(systems, key=lambda system: system.inputs("opening").count(""))
    if all(_mostly_same(s.inputs("opening"), fullest.inputs("opening")) for s in systems):
        return fullest, "opening"
    if stated["prompt"]:
        return stated["prompt"][0], "prompt"
    # BPOT is given no title, so with other openings it most likely ran on other data.
    untitled = [system for system in systems if system not in stated["title"]]
    if stated["title"] and not any(c.asked for system in untitled for c in system.candidates):
        return stated["title"][0], "title"
    raise UserError(
        "The files share no titles, prompts or opening sentences, so nothing shows that they"
        " answer the same inputs. If they do, in the same order, list them in --inputs FILE."
    )


def _matching_kind(system: System, inputs: Sequence[str]) -> str | None:
    """The field in which the system's file names its inputs, even if they are the wrong ones."""
    for kind in ("prompt", "title", "opening"):
        if _mostly_same(system.inputs(kind), inputs):
            return kind
    return next((kind for kind in ("prompt", "title") if any(system.inputs(kind))), None)


def _check_openings(systems: Sequence[System], kinds: dict[str, str | None]) -> None:
    opened = [system for system in systems if kinds[system.name] == "opening"]
    bare = [system for system in systems if kinds[system.name] is None]
    if opened and bare:
        raise UserError(
            f"The stories of {opened[0].path} begin with the inputs and those of {bare[0].path} do"
            " not. Run both on the same inputs, and keep the opening in every story."
        )


def _by_input(
    system: System, kind: str, wanted: dict[InputKey, str], source: str, common: bool
) -> dict[InputKey, Candidate]:
    texts = system.inputs(kind)
    if len(texts) == len(wanted):  # An empty story shows no input, but keeps its place.
        texts = [text or given for text, given in zip(texts, wanted.values(), strict=True)]
    found = dict(zip(_keys(texts), system.candidates, strict=True))
    if common:
        return found
    fix = "Run the systems on the same inputs, or give --common to judge those they share."
    if extra := [candidate for key, candidate in found.items() if key not in wanted]:
        raise UserError(
            f"{system.path} has {len(extra):,} of {len(found):,} inputs that {source} lacks, first"
            f" the {kind} {excerpt(extra[0].inputs.get(kind, ''))} at line {extra[0].line}. {fix}"
        )
    if missing := [text for key, text in wanted.items() if key not in found]:
        raise UserError(
            f"{system.path} lacks {len(missing):,} of the {len(wanted):,} inputs of {source},"
            f" first {excerpt(missing[0])}. {fix}"
        )
    return found


def _by_place(system: System, keys: Sequence[InputKey], source: str) -> dict[InputKey, Candidate]:
    if (count := len(system.candidates)) != len(keys):
        raise UserError(
            f"{system.path} answers {count:,} inputs and {source} has {len(keys):,}."
            " It does not name its inputs, so it needs one answer for each, in the same order."
        )
    say(f"{system.path} does not name its inputs, and is taken to follow the order of {source}.")
    return dict(zip(keys, system.candidates, strict=True))


def _mostly_same(first: Iterable[str], second: Iterable[str]) -> bool:
    """Whether the longer list holds half or more of the shorter."""
    one, other = (set(_keys(filter(None, texts))) for texts in (first, second))
    return 2 * len(one & other) >= max(min(len(one), len(other)), 1)


def _keys(texts: Iterable[str]) -> list[InputKey]:
    seen: Counter[str] = Counter()
    keys = []
    for text in texts:
        bare = re.sub(r"[\W_]", "", detokenise(text)).casefold() or text
        seen[bare] += 1
        keys.append((bare, seen[bare]))
    return keys
