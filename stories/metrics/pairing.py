"""From files to `Written`: each story beside its reference, its plan and the order found in it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from basics.errors import UserError
from basics.terminal import warn
from stories.annotation import Annotator
from stories.metrics.entries import Entry
from stories.metrics.measures import Written
from stories.metrics.reading import Reading, read
from stories.story import Order, Story


def read_written(path: Path, references: Path | None, skip_opening: bool) -> list[Written]:
    reading = read(path)
    gold: Sequence[str | None]
    if references is None:
        entries = [entry for group in reading.groups for entry in group]
        gold = [None] * len(entries)
    else:
        pairs = _paired(reading, read(references))
        entries = [entry for entry, _ in pairs]
        gold = _texts([reference for _, reference in pairs], references, skip_opening)
    texts = _texts(entries, path, skip_opening)
    records = [entry.record for entry in entries]
    return [
        Written(text, reference, _verbs_used(record), record.order if record else None, judged)
        for text, reference, record, judged in zip(
            texts, gold, records, _judged(records), strict=True
        )
    ]


def _paired(stories: Reading, references: Reading) -> list[tuple[Entry, Entry]]:
    groups = stories.padded_to(len(references.groups))
    gold = references.padded_to(len(groups))
    if len(groups) != len(gold):
        unit = "stories" if all(len(group) == 1 for group in groups) else "lines of stories"
        raise UserError(
            f"{stories.path} has {len(groups):,} {unit} and {references.path} has {len(gold):,}"
            " references. Give one reference for each, in the same order."
        )
    if several := next((group for group in gold if len(group) > 1), None):
        raise UserError(
            f"{references.path}, line {several[0].line} has {len(several)} stories."
            " Give one reference a line."
        )
    return [(entry, one[0]) for group, one in zip(groups, gold, strict=True) for entry in group]


def _texts(entries: Sequence[Entry], path: Path, skip_opening: bool) -> list[str]:
    texts = [entry.text(skip_opening) for entry in entries]
    if empty := [entry for entry, text in zip(entries, texts, strict=True) if not text.strip()]:
        warn(
            f"{path} has no text{' after the opening' if skip_opening else ''} in {len(empty):,} of"
            f" {len(texts):,} stories, the first at line {empty[0].line}. They count as empty"
            " stories; in a text file, every line is one story."
        )
    return texts


def _verbs_used(story: Story | None) -> list[bool] | None:
    if story is None or story.events is None:
        return None
    from stories.metrics.text import verbs_used  # NLTK takes a second to import.

    first = 0 if story.prompt else 1  # An opening is given, not written from its event.
    return verbs_used([event.verb for event in story.events[first:]], story.sentences[first:])


def _judged(stories: Sequence[Story | None]) -> Iterator[list[Order] | None]:
    """The order that the labeller finds in each story that asks for one."""
    bare = [Story(sentences=s.sentences, phrases=[]) for s in stories if s and s.order]
    labelled = iter(Annotator()(bare))
    return (next(labelled).order if story and story.order else None for story in stories)
