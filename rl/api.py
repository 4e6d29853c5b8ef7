"""The Python functions that train models, which `analepsis` exports."""

from pathlib import Path
from typing import Any

from rl.runs.launch import launch
from rl.runs.options import LaunchOptions


def train(
    data: str | Path | None = None,
    out: str | Path | None = None,
    recipe: str | Path | None = None,
    resume: bool = False,
    dry_run: bool = False,
    **overrides: Any,
) -> Path | str:
    """Train BPOT, and return the run folder, which `analepsis.load` opens.

    Args:
        data: A prepared folder or a raw corpus; without it, the bundled sample.
        out: The run folder; without it, a new one. An `s3://` URI comes back as it is.
        recipe: A bundled recipe's name, or a YAML file.
        resume: Continue the run in `out` from its last checkpoint.
        dry_run: Check everything and print the settings, without training.
        overrides: Configuration keys, which win over the recipe's.
    """
    overrides |= {"data": data} if data else {}
    return launch(
        LaunchOptions("bpot", overrides, out=out, recipe=recipe, resume=resume, dry_run=dry_run)
    )


def graphplan(
    data: str | Path | None = None,
    out: str | Path | None = None,
    recipe: str | Path | None = None,
    resume: bool = False,
    dry_run: bool = False,
    **overrides: Any,
) -> Path | str:
    """Build GraphPlan and train its writer. Takes what `train` does, and `writer={...}`."""
    overrides |= {"data": data} if data else {}
    return launch(
        LaunchOptions(
            "graphplan", overrides, out=out, recipe=recipe, resume=resume, dry_run=dry_run
        )
    )


def pretrain(
    data: str | Path | None = None,
    out: str | Path | None = None,
    recipe: str | Path | None = None,
    resume: bool = False,
    dry_run: bool = False,
    **overrides: Any,
) -> Path | str:
    """Pretrain BPOT's sketch model, for `train(init=...)`. Takes what `train` does."""
    overrides |= {"data": data} if data else {}
    return launch(
        LaunchOptions(
            "pretrained", overrides, out=out, recipe=recipe, resume=resume, dry_run=dry_run
        )
    )
