"""Collect what `score` measures: each story with its reference, its plan and its order."""

from collections.abc import Sequence

from basics.terminal import say, warn
from stories.annotation import order_of
from stories.metrics.measures import Prediction
from stories.metrics.spelling import warn_of_other_spelling
from stories.readers import StoryText
from stories.story import Story, letters


def predictions_of(stories: Sequence[StoryText], skip_opening: bool | None) -> list[Prediction]:
    skip_opening = _were_given_openings(stories) if skip_opening is None else skip_opening
    warn_of_other_spelling(stories, [story.reference for story in stories if story.reference])
    gold = iter(_texts([story.reference for story in stories if story.reference], skip_opening))
    plans = [story.annotated for story in stories]
    found = iter(order_of(plan.sentences for plan in plans if plan and plan.order))
    return [
        Prediction(
            text,
            reference=next(gold, None),
            verbs_used=_verbs_used(plan),
            asked=plan.order if plan else None,
            judged=next(found) if plan and plan.order else None,
            story=_told(story, story, skip_opening),
            real=_told(story.reference, story, skip_opening) if story.reference else None,
        )
        for story, text, plan in zip(stories, _texts(stories, skip_opening), plans, strict=True)
    ]


def _were_given_openings(stories: Sequence[StoryText]) -> bool:
    pairs = [(s, s.reference) for s in stories if s.reference and s.text != s.reference.text]
    copied = sum(bool(a.after_opening) and _opening(a) == _opening(b) for a, b in pairs)
    if were_given := 2 * copied > len(stories):
        say("The stories start as their references do, so no first sentence is scored.")
    return were_given


def _opening(story: StoryText) -> str:
    return letters(story.text.removesuffix(story.after_opening))


def _told(text: StoryText, asked: StoryText, skip_opening: bool) -> Story:
    """With the input that was `asked`. The critic takes a story without one to have an opening."""
    inputs = {"title": asked.title or text.title, "prompt": asked.prompt or text.prompt}
    return text.as_story().model_copy(update=dict.fromkeys(inputs) if skip_opening else inputs)


def _texts(stories: Sequence[StoryText], skip_opening: bool) -> list[str]:
    texts = [story.after_opening if skip_opening else story.text for story in stories]
    if empty := [story for story, text in zip(stories, texts, strict=True) if not text.strip()]:
        warn(
            f"{empty[0].file} has no text{' after the opening' if skip_opening else ''} in"
            f" {len(empty):,} of {len(texts):,} stories, the first at line {empty[0].line}."
            " They are scored as empty stories. In a text file, every line is one story."
        )
    return texts


def _verbs_used(story: Story | None) -> list[bool] | None:
    if story is None or story.events is None:
        return None
    from stories.words import verbs_used  # NLTK takes a second to import.

    first = 0 if story.prompt else 1  # An opening is given, not written from its event.
    return verbs_used([event.verb for event in story.events[first:]], story.sentences[first:])
