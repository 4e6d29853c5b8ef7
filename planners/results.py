"""What a model returns, and how that is shown in a terminal and as JSON."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from pydantic import BaseModel, Field

from basics.errors import UserError
from stories.outline import flashbacks_of
from stories.story import Sketch, Story


class Plan(BaseModel):
    """A chain of phrases. Set one to `None`, and `write` plans that position again."""

    phrases: list[str | None]
    words: list[str] = []
    """The phrases with their stems written as whole words."""
    outline: list[str] | None = None
    """A sentence for each phrase, from a planner that has an encoder."""
    score: float | None = None
    """GraphPlan's eq. 3, summed over the positions."""
    topic: int | None = None
    warning: str | None = None


class Outline(BaseModel):
    """What a chat model plans. The line of a flashback begins with `Flashback:`."""

    outline: list[str]
    flashbacks: list[int] = []
    is_planned: bool = Field(False, exclude=True)
    """False for one that the user gave."""

    @classmethod
    def of(cls, events: Sequence[str], is_planned: bool) -> Self:
        return cls(outline=list(events), flashbacks=flashbacks_of(events), is_planned=is_planned)


class NextPhrase(BaseModel):
    phrase: str
    words: str
    score: float


class NextPhrases(BaseModel):
    """The phrases that may come next, best first, and those that clash with the plan so far."""

    choices: list[NextPhrase]
    excluded: list[str]
    excluded_words: list[str] = []
    warning: str | None = None


class Generation(NamedTuple):
    """A story and its plan. The story is `None` if only the plan was requested."""

    story: Story | None
    plan: Sketch | Plan | Outline

    @property
    def warning(self) -> str | None:
        return self.plan.warning if isinstance(self.plan, Plan) else None


class Unfinished(UserError):
    """The writer failed. `stories` holds what was finished, which `revise` goes on from."""

    def __init__(self, cause: UserError, results: Sequence[Generation]) -> None:
        super().__init__(str(cause), cause.field)
        self.results, self.stories = results, [story for story, _ in results]


def json_answer(results: Sequence[Generation], seed: int, echo: bool = False) -> dict[str, Any]:
    """The results of one request, with their title or prompt if `echo` is set."""
    left_out = {"id"} | (set() if echo else {"title", "prompt"})
    stories = [
        {"text": story.text}
        | story.model_dump(exclude=left_out, exclude_none=True)
        | plan.model_dump(include={"words", "warning", "flashbacks"}, exclude_none=True)
        for story, plan in results
        if story
    ]
    if stories:
        return {"stories": stories, "seed": seed}
    return {"plans": [plan.model_dump(exclude_none=True) for _, plan in results], "seed": seed}


def show_plan(plan: Sketch | Plan | Outline) -> str:
    if isinstance(plan, Outline):
        return "\n".join(f"{number}. {event}" for number, event in enumerate(plan.outline, start=1))
    if isinstance(plan, Plan):
        lines = (f"\n  {number}. {line}" for number, line in enumerate(plan.outline or (), start=1))
        return "  " + " -> ".join(plan.words) + "".join(lines)
    labels = [f"  <{label}>" for label in plan.order] + [""]
    rows = enumerate(zip(plan.events, labels, strict=True), start=1)
    return "\n".join(f"  {number}. {event}{label}" for number, (event, label) in rows)


def show_story(story: Story, plan: Sketch | Plan | Outline) -> str:
    if story.verbatim is not None:
        return story.verbatim + "…" * (story.finish_reason == "length")
    lines = ["Story:" if story.critic is None else f"Story (critic {story.critic:+.2f}):"]
    for number, sentence in enumerate(story.sentences, start=1):
        missed = "  [event not written]" * (number in (story.unwritten or ()))
        lines.append(f"  {number}. {sentence}{_flashback_mark(story, number)}{missed}")
    if story.finish_reason == "length":
        lines.append('A sentence that ends in "…" broke off at its limit of tokens.')
    if story.events or story.phrases:
        lines[:0] = "Sketch:" if isinstance(plan, Sketch) else "Plan:", show_plan(plan)
    return "\n".join(lines)


def show_untold(story: Story) -> str:
    events = enumerate(story.outline or (), start=1)
    lines = [
        f"  {number}. {event}" for number, event in events if number in (story.unwritten or ())
    ]
    return "\n".join(["The story does not seem to tell these events:", *lines])


def _flashback_mark(story: Story, number: int) -> str:
    is_delivered = number in story.delivered_flashbacks
    if number not in story.flashbacks:
        return "  [flashback: not asked for]" if is_delivered else ""
    if story.delivered_order is None:
        return "  [flashback: asked for]"
    return f"  [flashback: asked for, {'' if is_delivered else 'not '}delivered]"
