"""Checking written stories against what was asked, and choosing the best of several."""

from collections.abc import Sequence
from functools import cache

from basics.errors import UserError
from stories.annotation import Annotator, order_of
from stories.story import Story


def with_delivered_order(stories: Sequence[Story]) -> list[Story]:
    """The stories with the order that our labeller finds in them, if its parser is at hand."""
    if not (any(story.order for story in stories) and _has_parser()):
        return list(stories)
    found = order_of(story.sentences for story in stories)
    return [
        story.model_copy(update={"delivered_order": order}) if story.order else story
        for story, order in zip(stories, found, strict=True)
    ]


def merit(story: Story, verbs_used: Sequence[bool]) -> tuple[int, float]:
    """The fewer missed verbs and misplaced flashbacks the better, and then the critic decides."""
    pairs = zip(story.order or (), story.delivered_order or (), strict=False)
    misplaced = sum(asked != "vague" and (asked == "after") != (f == "after") for asked, f in pairs)
    return -(misplaced + verbs_used.count(False)), story.critic or 0.0


@cache
def _has_parser() -> bool:
    try:
        Annotator().check()
    except UserError:
        return False
    return True
