"""The demo: a short BART-base run on the sample, and one opening told in two orders."""

from pathlib import Path

from basics.terminal import say
from planners.loading import load
from planners.results import show_story
from rl.api import train
from rl.runs.folder import Run
from stories.story import Order

OPENING = "Maya could not open her front door."
ORDERS: list[list[Order]] = [
    ["before", "before", "before", "before"],
    ["after", "before", "before", "before"],
]


def run_demo(out: Path) -> None:
    run = Run(out.expanduser())
    if run.is_finished:
        say(f"Using the model in {run.model}. Remove {run.folder} to train it again.")
    else:
        train(out=out, recipe="demo", resume=run.has_begun)
    model = load(run.model)
    for order in ORDERS:
        print(f"\nOrder: {', '.join(order)}")
        story = model.write(OPENING, order=order, seed=0)
        print(show_story(story, story.sketch))
