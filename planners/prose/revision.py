"""Which passages of an earlier story still stand after its outline was edited."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Any

from basics.errors import UserError
from basics.settings import validate
from stories.outline import parse_outline
from stories.outlining import with_outlines
from stories.readers.limits import STORY_CHARACTERS
from stories.sentences import split
from stories.story import Story, identity


def earlier_story(given: Story | Mapping[str, Any]) -> Story:
    """The story to revise. Its text may have been edited too, and is then what counts."""
    fields = given.model_dump() | {"text": given.text} if isinstance(given, Story) else given
    if not (isinstance(fields, Mapping) and isinstance(text := fields.get("text"), str)):
        raise UserError("The story to revise needs its `text`, as generate --json gives.", "revise")
    STORY_CHARACTERS.check(len(text), "The story to revise")
    if not (fields.get("outline") and (sentences := split(text))):
        raise UserError("The story to revise needs a text and its `outline`.", "revise")
    outline = parse_outline(fields["outline"])
    kept = {name: fields.get(name) for name in ("title", "prompt", "words", "system", "event_ids")}
    kept["event_ids"] = kept["event_ids"] or list(map(identity, outline))
    tells = _carried(fields.get("tells"), fields.get("sentences"), sentences)
    story = validate(Story, kept | {"sentences": sentences, "text": text}, "The story to revise: ")
    # Its numbers count the events that were written, which an edited outline may lack.
    return story.model_copy(update={"outline": outline, "tells": tells})


def _carried(tells: object, old: object, new: list[str]) -> list[int | None] | None:
    """The events of a text's sentences, from those of the sentences before it was edited."""
    if not (isinstance(tells, list) and isinstance(old, list) and len(tells) == len(old) > 0):
        return None
    carried: list[int | None] = []
    edits = SequenceMatcher(None, list(map(str, old)), new, autojunk=False).get_opcodes()
    for _, start, end, first, last in edits:
        own = [n if type(n) is int else None for n in tells[start:end]] or [None]
        carried += [own[at * len(own) // (last - first)] for at in range(last - first)]
    return carried


def with_passages(earlier: Story) -> Story:
    """A story from another source does not say where its passages are."""
    return with_outlines([earlier], None)[0]


def standing(earlier: Story, outline: Sequence[str]) -> dict[int, str]:
    """The passages whose events are unchanged, by their place in the new outline."""
    written: dict[str, list[str]] = defaultdict(list)
    passages = earlier.passages
    for number, id in enumerate(earlier.event_ids or (), start=1):
        written[id] += [passages[number]] if number in passages else []
    ids = enumerate(map(identity, outline))
    return {place: written[id].pop(0) for place, id in ids if written[id]}


def with_old_gaps(text: str, earlier: Story | None) -> str:
    """Where two passages are still neighbours, they get back what stood between them."""
    if earlier is None:
        return text
    passages, at = list(earlier.passages.values()), 0
    for first, second in pairwise(passages):
        at = earlier.text.index(first, at) + len(first)
        gap = earlier.text[at : earlier.text.index(second, at)]
        text = text.replace(f"{first}\n\n{second}", first + gap + second)
    return text
