"""The demo: ten minutes of RL on the bundled model, and what they changed."""

from pathlib import Path

from basics.terminal import say
from rl.api import train
from rl.runs.comparison import ComparisonOptions, compare_systems
from rl.runs.folder import Run
from rl.trainer.logger import read_lines
from stories.metrics.display import show_comparison

START, COMPARED, SHOWN = "starter-sft", 16, 3


def run_demo(out: Path, seed: int) -> None:
    run = Run(out.expanduser())
    if run.is_finished:
        say(f"Using the model in {run.model}. Remove {run.folder} to train it again.")
    else:
        train(out=out, recipe=None if run.has_begun else "demo", resume=run.has_begun, seed=seed)

    options = ComparisonOptions(run.data, limit=COMPARED)
    comparison = compare_systems(Path(START), run.folder, options)
    print(show_comparison(comparison, as_json=False))
    print(
        f"\nWith only {COMPARED} openings, small differences do not show. "
        f"To see what a full run of RL does, compare `{START}` with `starter`."
    )
    for pair in comparison.pairs[:SHOWN]:
        print()
        for name, told in (("Before", pair.a), ("After", pair.b)):
            print(f"{name} (critic {told.critic:+.2f}): {' '.join(told.sentences)}")
    lines = read_lines(run.metrics)
    if rewards := [line["valid/reward/mean"] for line in lines if "valid/reward/mean" in line]:
        print(f"\nThe validation reward went from {rewards[0]:.2f} to {rewards[-1]:.2f}.")
