"""Put together what the systems made from the same input."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from basics.errors import UserError, excerpt
from basics.terminal import say
from stories.human_eval.outputs import Output, System
from stories.readers.cleaning import detokenise

Tag = tuple[str, int]
"""An input without its case and marks, and which of its repeats this is: titles recur."""


@dataclass(frozen=True)
class Item:
    input: str
    outputs: dict[str, Output]

    @property
    def has_flashback(self) -> bool:
        return any("after" in (output.asked or ()) for output in self.outputs.values())


def align(systems: Sequence[System], inputs: list[str] | None, common: bool) -> list[Item]:
    source = "--inputs"
    if inputs is None:
        giver, kind = _input_source(systems)
        source, inputs = str(giver.path), _texts(giver, kind)
    kinds = {system.name: _matching_kind(system, inputs) for system in systems}
    _check_openings(systems, kinds)
    tags = _tags(inputs)
    wanted = dict(zip(tags, inputs, strict=True))
    found = {}
    for system in systems:
        if matching := kinds[system.name]:
            found[system.name] = _by_input(system, matching, wanted, source, common)
        else:
            found[system.name] = _by_place(system, tags, source)
    items = [
        Item(text, {name: outputs[tag] for name, outputs in found.items()})
        for tag, text in wanted.items()
        if all(tag in outputs for outputs in found.values())
    ]
    if not items:
        raise UserError("The systems have no input in common. Run them on the same inputs.")
    if common:
        say(f"The systems have {len(items):,} inputs in common.")
    return items


def _input_source(systems: Sequence[System]) -> tuple[System, str]:
    """A system whose file holds the inputs, and their kind. What all systems state comes first."""
    stated = {kind: [s for s in systems if all(_texts(s, kind))] for kind in ("prompt", "title")}
    for kind, havers in stated.items():
        if len(havers) == len(systems):
            return havers[0], kind
    fullest = min(systems, key=lambda system: _texts(system, "opening").count(""))
    if all(_mostly_same(_texts(s, "opening"), _texts(fullest, "opening")) for s in systems):
        return fullest, "opening"
    if stated["prompt"]:
        return stated["prompt"][0], "prompt"
    # BPOT is given no title, so with other openings it most likely ran on other data.
    untitled = [system for system in systems if system not in stated["title"]]
    if stated["title"] and not any(o.asked for system in untitled for o in system.outputs):
        return stated["title"][0], "title"
    raise UserError(
        "The files share no titles, prompts or opening sentences, so nothing shows that they"
        " answer the same inputs. If they do, in the same order, give --inputs FILE, one a line."
    )


def _matching_kind(system: System, inputs: Sequence[str]) -> str | None:
    """Where the system's file names its inputs, even if they are the wrong ones."""
    for kind in ("prompt", "title", "opening"):
        if _mostly_same(_texts(system, kind), inputs):
            return kind
    return next((kind for kind in ("prompt", "title") if any(_texts(system, kind))), None)


def _check_openings(systems: Sequence[System], kinds: dict[str, str | None]) -> None:
    opened = [system for system in systems if kinds[system.name] == "opening"]
    bare = [system for system in systems if kinds[system.name] is None]
    if opened and bare:
        raise UserError(
            f"The stories of {opened[0].path} begin with the inputs and those of {bare[0].path} do"
            " not. Run both on the same inputs, and keep the opening in every story."
        )


def _by_input(
    system: System, kind: str, wanted: dict[Tag, str], source: str, common: bool
) -> dict[Tag, Output]:
    texts = _texts(system, kind)
    if len(texts) == len(wanted):  # An empty story shows no input, but keeps its place.
        texts = [text or given for text, given in zip(texts, wanted.values(), strict=True)]
    found = dict(zip(_tags(texts), system.outputs, strict=True))
    if common:
        return found
    fix = "Run the systems on the same inputs, or give --common to judge those they share."
    if extra := [output for tag, output in found.items() if tag not in wanted]:
        raise UserError(
            f"{system.path} has {len(extra):,} of {len(found):,} inputs that {source} lacks, first"
            f" the {kind} {excerpt(extra[0].inputs.get(kind, ''))} at line {extra[0].line}. {fix}"
        )
    if missing := [text for tag, text in wanted.items() if tag not in found]:
        raise UserError(
            f"{system.path} lacks {len(missing):,} of the {len(wanted):,} inputs of {source},"
            f" first {excerpt(missing[0])}. {fix}"
        )
    return found


def _by_place(system: System, tags: Sequence[Tag], source: str) -> dict[Tag, Output]:
    if len(system.outputs) != len(tags):
        raise UserError(
            f"{system.path} answers {len(system.outputs):,} inputs and {source} has {len(tags):,}."
            " It does not name its inputs, so it needs one answer for each, in the same order."
        )
    say(f"{system.path} does not name its inputs, and is taken to follow the order of {source}.")
    return dict(zip(tags, system.outputs, strict=True))


def _texts(system: System, kind: str) -> list[str]:
    return [output.inputs.get(kind, "") for output in system.outputs]


def _mostly_same(first: Iterable[str], second: Iterable[str]) -> bool:
    """Whether the longer list holds half or more of the shorter."""
    one, other = (set(_tags(filter(None, texts))) for texts in (first, second))
    return 2 * len(one & other) >= max(min(len(one), len(other)), 1)


def _tags(texts: Iterable[str]) -> list[Tag]:
    seen: Counter[str] = Counter()
    tags = []
    for text in texts:
        bare = re.sub(r"[\W_]", "", detokenise(text)).casefold() or text
        seen[bare] += 1
        tags.append((bare, seen[bare]))
    return tags
