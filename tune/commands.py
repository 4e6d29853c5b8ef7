"""The sweep command. It imports what it needs when it runs."""

from pathlib import Path
from typing import Annotated

import typer

from rl.commands import Data, DryRun, Overrides, Recipe, Resume
from stories.commands import Columns


def tune(
    overrides: Overrides = None,
    data: Data = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="The folder for the sweep's results.", show_default="a new one"
        ),
    ] = None,
    recipe: Recipe = None,
    space: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A YAML file with each key's range or choices.",
            show_default="beta, eta and lambda",
        ),
    ] = None,
    only: Annotated[
        str | None, typer.Option(metavar="KEY,...", help="Sweep only these keys of the space.")
    ] = None,
    planner: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Sweep lambda alone on this GraphPlan.")
    ] = None,
    resume: Resume = False,
    dry_run: DryRun = False,
    columns: Columns = None,
) -> None:
    """Search for the best settings, and write them as a recipe. Set trials=N to try N of them."""
    from rl.recipes import parse_overrides
    from tune.launch import run_sweep

    given = {"data": data, "columns": columns, "planner_model": planner}
    settings = parse_overrides(overrides or ()) | {k: str(v) for k, v in given.items() if v}
    print(run_sweep(out, recipe, space, only, resume, dry_run, settings))
