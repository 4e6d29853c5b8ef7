"""What a run's model will take and write, as far as its data and its start tell."""

from collections.abc import Sequence
from statistics import fmean, median_low
from typing import Any

from planners.formats.briefs import words_for
from planners.models.manifest import MAX_USUAL_LENGTH, Manifest
from planners.prose.settling import USUAL_WORDS
from rl.config import Config
from rl.tasks.initial_model import earlier_manifest
from stories.corpus import Corpus
from stories.outlining import main_events, with_outlines, without_made_outline
from stories.prompt import Prompt, Row
from stories.story import Story, heading

NEARLY_ALL = 0.99
USUAL_LENGTH = 5
"""The sentences of a story, if neither the data nor an earlier model tells."""


def initial_manifest(config: Config, corpus: Corpus) -> Manifest:
    earlier, is_chat = earlier_manifest(config.init), config.format == "chat"
    stories = [row for row in corpus.train if isinstance(row, Story)]
    lengths = sorted(len(story.sentences) for story in stories)
    takes: Any = "any" if earlier and earlier.input == "any" else "opening"
    if is_chat or not (stories or (earlier and earlier.kind == "bpot")):
        takes = "prompt"
    elif earlier and not stories:
        takes = earlier.input
    elif 2 * sum(bool(story.prompt) for story in stories) > len(stories):
        # A model that took any input would read most of these prompts as opening sentences.
        takes = "prompt" if fmean(bool(heading(s)) for s in stories) >= NEARLY_ALL else "any"
    usual = median_low(lengths or [earlier.length if earlier else USUAL_LENGTH])
    return Manifest(
        kind="bpot",
        input=config.input or takes,
        length=min(max(2, usual), MAX_USUAL_LENGTH),
        longest=lengths[len(lengths) * 19 // 20] if lengths else earlier and earlier.longest,
        plan=config.plan,
        mask_unit=config.mask_unit,
        prompt_format="chat" if is_chat else None,
        words=_usual_words(config, corpus.train, earlier) if is_chat else None,
        data_fingerprint=corpus.fingerprint,
    )


def outlined(rows: list[Any]) -> list[Any]:
    """A writer from outlines needs one even for a story that `prepare` found too short for it."""
    has_stories = rows and isinstance(rows[0], Story)
    return with_outlines(rows, main_events, however_short=True) if has_stories else rows


def _usual_words(config: Config, rows: Sequence[Row], earlier: Manifest | None) -> int | None:
    """The median length of the stories, if the model is to write from outlines.

    Other RL keeps to the data's own prompts, unless the model has already learned from outlines.
    """
    before, follows = earlier.words if earlier else None, config.follows_outlines
    if config.objective != "supervised" and not (before or follows):
        rows = list(map(without_made_outline, rows))
    lengths = [
        words_for(row) if isinstance(row, Prompt) else row.words or len(row.text.split())
        for row in rows
        if row.outline or follows
    ]
    if 2 * len(known := list(filter(None, lengths))) > len(rows):
        return median_low(known)
    return before or (USUAL_WORDS if follows else None)
