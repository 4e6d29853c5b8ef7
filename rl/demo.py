"""The demo: ten minutes of RL from outlines, and one outline's story before and after."""

import textwrap
from pathlib import Path

from basics.errors import UserError
from basics.terminal import say
from rl.api import load, train
from rl.runs.folder import Run
from rl.trainer.logger import read_lines
from stories.story import Story

OUTLINE = [
    "Nora hears scratching in the old barn",
    "She finds a fox caught in a wire",
    "Nora cuts the wire with her father's pliers",
    "The fox runs back to the woods",
]
WORDS, WIDTH = 130, 100
FIGURES = {"events_told": "Events told", "repeated_4": "Phrases repeated"}


def run_demo(out: Path, seed: int) -> None:
    run = Run(out.expanduser())
    if run.has_begun and not run.config().follows_outlines:
        raise UserError(f"{run} holds another kind of run. Move it, or choose another --out.")
    if run.is_finished:
        say(f"Using the model in {run.model}. Remove {run.folder} to train it again.")
    else:
        train(out=out, recipe=None if run.has_begun else "demo", resume=run.has_begun, seed=seed)

    config = run.config()
    for name, model in (("Before", config.init or config.model), ("After", run.model)):
        story = load(str(model)).write(outline=OUTLINE, words=WORDS, one_pass=True, seed=seed)
        print(f"\n{name} RL:\n\n{_shown(story)}")
    first, *_, last = (line for line in read_lines(run.metrics) if "valid/delivery" in line)
    print("\nOn the validation outlines, as `align` counts:")
    for key, label in FIGURES.items():
        print(f"  {label}: {first[f'valid/{key}']:.0%} before, {last[f'valid/{key}']:.0%} after")


def _shown(story: Story) -> str:
    paragraphs = (textwrap.fill(line, WIDTH) for line in story.text.splitlines() if line.strip())
    events = (
        f"  [{'not told' if number in (story.unwritten or ()) else 'told':^8}] {event}"
        for number, event in enumerate(OUTLINE, start=1)
    )
    return "\n\n".join([*paragraphs, "\n".join(events)])
