"""Plans and stories as commands print them."""

from typing import TYPE_CHECKING, Any

from stories.story import Sketch, Story

if TYPE_CHECKING:
    from planners.graphplan.planner import Plan


def show_plan(plan: "Sketch | Plan") -> str:
    if not isinstance(plan, Sketch):
        return "  " + " -> ".join(plan.words)
    labels = [f"  <{label}>" for label in plan.order] + [""]
    rows = enumerate(zip(plan.events, labels, strict=True), start=1)
    return "\n".join(f"  {number}. {event}{label}" for number, (event, label) in rows)


def show_story(story: Story, plan: "Sketch | Plan") -> str:
    sentences = (
        f"  {number}. {sentence}{'  [flashback]' if number in story.flashbacks else ''}"
        for number, sentence in enumerate(story.sentences, start=1)
    )
    if not (story.events or story.phrases):
        return "\n".join(["Story:", *sentences])
    heading = "Sketch:" if isinstance(plan, Sketch) else "Plan:"
    return "\n".join([heading, show_plan(plan), "Story:", *sentences])


def story_answer(story: Story, plan: "Sketch | Plan | None" = None) -> dict[str, Any]:
    fields = story.model_dump(
        include={"sentences", "events", "order", "phrases"}, exclude_none=True
    )
    readable = plan.model_dump(include={"words", "warning"}, exclude_none=True) if plan else {}
    return {"text": story.text, **fields, **readable}
