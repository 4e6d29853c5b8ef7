"""The training commands. Each imports what it needs when it runs."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import typer

from stories.commands import Columns

Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Settings, as in steps=100.")
]
Data = Annotated[
    Path | None,
    typer.Option(help="A prepared folder, or a raw corpus.", show_default="the bundled sample"),
]
Out = Annotated[
    Path | None, typer.Option(metavar="RUN", help="The run folder.", show_default="a new one")
]
Recipe = Annotated[
    str | None, typer.Option(metavar="NAME_OR_FILE", help="Settings: smoke, demo or a YAML file.")
]
Resume = Annotated[bool, typer.Option("--resume", help="Continue the run in --out.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Check and print the settings, and stop.")]


def _training_command(kind: Literal["bpot", "graphplan"], summary: str) -> Callable[..., None]:
    def command(
        overrides: Overrides = None,
        data: Data = None,
        out: Out = None,
        recipe: Recipe = None,
        resume: Resume = False,
        dry_run: DryRun = False,
        columns: Columns = None,
    ) -> None:
        from rl.config import parse_overrides
        from rl.launch import launch

        options = {key: value for key, value in {"data": data, "columns": columns}.items() if value}
        run = launch(kind, out, recipe, resume, dry_run, parse_overrides(overrides or ()) | options)
        if not dry_run:
            print(run / "model")

    command.__doc__ = summary
    return command


train = _training_command("bpot", "Train BPOT, which can put a flashback where it is asked to.")
graphplan = _training_command("graphplan", "Build GraphPlan's event graphs, and train its writer.")


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The run folder.")] = Path("runs/demo"),
) -> None:
    """Train BPOT on the bundled sample, and tell one opening in two orders."""
    from rl.demo import run_demo

    run_demo(out)


def setup(
    what: Annotated[
        Literal["models", "allennlp"],
        typer.Argument(help="The default models, or the environment for --events allennlp."),
    ],
) -> None:
    """Fetch now what would otherwise be fetched on first use, or has to be asked for."""
    from stories.annotation import allennlp, parser

    if what == "allennlp":
        print(allennlp.install())
        return
    from planners.backbones import load_backbone
    from rl.config import Config

    parser.load()
    load_backbone(Config().model)
