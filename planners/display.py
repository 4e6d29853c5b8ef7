"""Plans and stories as commands print them."""

from typing import Any

from stories.story import Sketch, Story


def show_plan(sketch: Sketch) -> str:
    labels = [f"  <{label}>" for label in sketch.order] + [""]
    rows = enumerate(zip(sketch.events, labels, strict=True), start=1)
    return "\n".join(f"  {number}. {event}{label}" for number, (event, label) in rows)


def show_story(story: Story) -> str:
    sentences = (
        f"  {number}. {sentence}{'  [flashback]' if number in story.flashbacks else ''}"
        for number, sentence in enumerate(story.sentences, start=1)
    )
    return "\n".join(["Sketch:", show_plan(story.sketch), "Story:", *sentences])


def story_answer(story: Story) -> dict[str, Any]:
    return {"text": story.text, **story.model_dump(include={"sentences", "events", "order"})}
