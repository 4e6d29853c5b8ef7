"""The training commands. Each imports what it needs when it runs."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import typer

from planners.commands.generate import Beams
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
    str | None,
    typer.Option(
        metavar="NAME_OR_FILE", help="Settings: smoke, paper/roc/bpot, ... or a YAML file."
    ),
]
Resume = Annotated[bool, typer.Option("--resume", help="Continue the run in --out.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Check and print the settings, and stop.")]


def _training_command(
    kind: Literal["bpot", "graphplan", "pretrained"], summary: str
) -> Callable[..., None]:
    def command(
        overrides: Overrides = None,
        data: Data = None,
        out: Out = None,
        recipe: Recipe = None,
        resume: Resume = False,
        dry_run: DryRun = False,
        columns: Columns = None,
    ) -> None:
        from rl.recipes import parse_overrides
        from rl.runs.launch import launch
        from rl.runs.options import LaunchOptions

        options = {key: value for key, value in {"data": data, "columns": columns}.items() if value}
        settings = parse_overrides(overrides or ()) | options
        run = launch(
            LaunchOptions(kind, settings, out=out, recipe=recipe, resume=resume, dry_run=dry_run)
        )
        if not dry_run:
            print(f"{run}/model")

    command.__doc__ = summary
    return command


train = _training_command("bpot", "Train BPOT, which can put a flashback where it is asked to.")
pretrain = _training_command(
    "pretrained", "Pretrain BPOT's sketch model on events and their order."
)
graphplan = _training_command("graphplan", "Build GraphPlan's event graphs, and train its writer.")


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The run folder.")] = Path("runs/demo"),
) -> None:
    """Train BPOT on the bundled sample, and tell one opening in two orders."""
    from rl.demo import run_demo

    run_demo(out)


def evaluate(
    model: Annotated[Path, typer.Argument(help="A model folder, or the run that holds it.")],
    data: Annotated[Path, typer.Option(help="A prepared folder, or a raw file to use whole.")],
    split: Annotated[Literal["test", "valid"], typer.Option(help="Of a prepared folder.")] = "test",
    limit: Annotated[int | None, typer.Option(min=1, help="Use only the first stories.")] = None,
    temperature: Annotated[
        float | None, typer.Option(help="For planning.", show_default="greedy for BPOT")
    ] = None,
    beams: Beams = 1,
    graph: Annotated[Path | None, typer.Option(metavar="MODEL", help="Guide the sketches.")] = None,
    seed: int = 0,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Keep the stories.")] = None,
    columns: Columns = None,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    """Measure a model on held-out stories, as the papers do."""
    from rl.runs.evaluation import evaluate_model, held_out
    from stories.metrics.display import report

    stories = held_out(data, split, limit, columns)
    options = {"temperature": temperature, "beams": beams, "graph": graph, "seed": seed}
    print(report(*evaluate_model(model, stories, options, save), as_json))


def report(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Run folders.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The page.")] = Path("report.html"),
) -> None:
    """Write one HTML page of curves, tables and samples."""
    from rl.runs.report import write_report

    write_report(runs, out)
    print(out)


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
    from planners.models.backbones import load_backbone
    from rl.config import Config

    parser.load()
    load_backbone(Config().model)
