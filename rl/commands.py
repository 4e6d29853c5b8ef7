"""The training commands. Each imports what it needs when it runs."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from basics.errors import UserError
from basics.files import check_new_file, write_text
from planners.commands.critic import CriticLimit, CriticName
from planners.commands.generate import Beams
from stories.commands import Columns

if TYPE_CHECKING:
    from stories.judge import JudgeSettings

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
Split = Annotated[Literal["test", "valid"], typer.Option(help="The part of data that has parts.")]
InputKind = Annotated[
    Literal["opening", "title", "prompt"] | None,
    typer.Option(help="For a model that takes any.", show_default="prompts, or else openings"),
]
JudgeUrl = Annotated[
    str | None, typer.Option(metavar="URL", help="An OpenAI-compatible API that judges stories.")
]
JudgeModel = Annotated[str | None, typer.Option(metavar="NAME", help="The judge's model.")]
Rubric = Annotated[str | None, typer.Option(help="What the judge looks for.")]
OnePass = Annotated[
    bool, typer.Option("--one-pass", help="Write from outlines with no checking or rewriting.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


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
        gpu_memory: Annotated[
            float | None,
            typer.Option(metavar="GB", min=1, help="With --dry-run: plan for cards of this size."),
        ] = None,
        columns: Columns = None,
    ) -> None:
        from rl.recipes import parse_overrides
        from rl.runs.launch import launch
        from rl.runs.options import LaunchOptions

        options = {key: value for key, value in {"data": data, "columns": columns}.items() if value}
        settings = parse_overrides(overrides or ()) | options
        if gpu_memory and not dry_run:
            raise UserError("--gpu-memory is for --dry-run. A run measures its own cards.")
        how: Any = {"resume": resume, "dry_run": dry_run, "gpu_memory": gpu_memory}
        run = launch(LaunchOptions(kind, settings, out=out, recipe=recipe, **how))
        if not dry_run:
            print(f"{run}/model")

    command.__doc__ = summary
    return command


train = _training_command("bpot", "Train a story writer: a chat model, or BPOT.")
pretrain = _training_command(
    "pretrained", "Pretrain BPOT's sketch model on events and their order."
)
graphplan = _training_command("graphplan", "Build GraphPlan's event graphs, and train its writer.")


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The run folder.")] = Path("runs/demo"),
    seed: int = 0,
) -> None:
    """Teach a small chat model to follow outlines in ten minutes, and show what changed."""
    from rl.demo import run_demo

    run_demo(out, seed)


def evaluate(
    model: Annotated[Path, typer.Argument(help="A model or its run, or any chat model.")],
    data: Annotated[Path, typer.Option(help="A prepared folder, or a raw corpus.")],
    split: Split = "test",
    limit: Annotated[int | None, typer.Option(min=1, help="Use only the first stories.")] = None,
    decoding: Annotated[
        Literal["generate", "paper"] | None,
        typer.Option(help="The paper's is greedy, with no verb ban.", show_default="the model's"),
    ] = None,
    temperature: Annotated[float | None, typer.Option(help="How freely plans are sampled.")] = None,
    beams: Beams = 1,
    graph: Annotated[Path | None, typer.Option(metavar="MODEL", help="Guide the sketches.")] = None,
    seed: int = 0,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Keep the stories.")] = None,
    columns: Columns = None,
    as_json: AsJson = False,
    input_kind: InputKind = None,
    critic: CriticName = None,
    critic_limit: CriticLimit = None,
    judge: JudgeUrl = None,
    judge_model: JudgeModel = None,
    rubric: Rubric = None,
    one_pass: OnePass = False,
) -> None:
    """Measure a model on held-out stories."""
    from planners.critic.weights import CriticWeights
    from planners.evaluation import EvaluationOptions
    from planners.models.manifest import Manifest, find_writer
    from rl.runs.evaluation import figures_with_critic, for_input, outcomes_of
    from rl.runs.held_out import Unseen, held_out
    from stories.metrics.display import report

    manifest = Manifest.read_writer(find_writer(model))
    CriticWeights.read(critic)  # A wrong name fails before any story is written.
    judged = _judge(judge, judge_model, rubric)
    if save:
        check_new_file(save, "--save")
    unseen = Unseen.by(filter(None, [model, graph]))
    stories = for_input(held_out(data, split, limit, columns, unseen), [manifest], input_kind)
    options = EvaluationOptions(seed, temperature, beams, graph, decoding, one_pass)
    outcomes = outcomes_of(model, stories, options)
    if save:
        told = (outcome.written.story for outcome in outcomes if outcome.written)
        lines = "".join(story.model_dump_json() + "\n" for story in told if story)
        write_text(save, lines, replace=False)
    figures = figures_with_critic(outcomes, critic, critic_limit, judged)
    print(report(figures, len(outcomes), as_json, **unseen.facts()))


def compare(
    a: Annotated[Path, typer.Argument(metavar="A", help="A model, a run or a file of stories.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="Another.")],
    data: Annotated[
        Path | None,
        typer.Option(help="A prepared folder or a raw file.", show_default="A's, or the sample"),
    ] = None,
    split: Split = "test",
    limit: Annotated[
        int | None, typer.Option(min=1, help="Use the first inputs.", show_default="100 for models")
    ] = None,
    seed: int = 0,
    seed_b: Annotated[int | None, typer.Option(help="B's seed.", show_default="--seed")] = None,
    flashback_share: Annotated[
        float | None,
        typer.Option(
            min=0, max=1, help="Ask this share for a flashback.", show_default="the real order"
        ),
    ] = None,
    input_kind: InputKind = None,
    critic: CriticName = None,
    judge: JudgeUrl = None,
    judge_model: JudgeModel = None,
    rubric: Rubric = None,
    one_pass: OnePass = False,
    save: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Keep the result and its pairs for `report`."),
    ] = None,
    columns: Columns = None,
    as_json: AsJson = False,
) -> None:
    """Compare two models, runs or story files on the same inputs."""
    from rl.runs.comparison import ComparisonOptions, compare_systems
    from stories.metrics.display import show_comparison

    if save:
        check_new_file(save, "--save")
    limit = limit or (None if a.is_file() and b.is_file() else 100)
    seeds = seed, seed if seed_b is None else seed_b
    judged = _judge(judge, judge_model, rubric)
    options = ComparisonOptions(
        data, split, limit, columns, input_kind, flashback_share, seeds, critic, judged, one_pass
    )
    comparison = compare_systems(a, b, options)
    if save:
        write_text(save, comparison.model_dump_json() + "\n", replace=False)
    print(show_comparison(comparison, as_json))


def _judge(endpoint: str | None, model: str | None, rubric: str | None) -> "JudgeSettings | None":
    from basics.settings import validate
    from basics.waiting import awaited
    from stories.judge import Judge, JudgeSettings

    asked = {k: v for k, v in {"endpoint": endpoint, "model": model, "rubric": rubric}.items() if v}
    if asked and not (endpoint and model):
        raise UserError("A judge needs both --judge URL and --judge-model NAME.")
    if not asked:
        return None
    awaited(Judge(settings := validate(JudgeSettings, asked, "The judge's ")).check())
    return settings


def report(
    runs: Annotated[
        list[Path],
        typer.Argument(metavar="RUN...", help="Run folders, and files from compare --save."),
    ],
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
    from planners.critic.weights import CriticWeights
    from planners.models.backbones import SMOLLM2, load_backbone
    from planners.models.manifest import BUNDLED
    from stories.alignment import load_aligner

    parser.load()
    for name in (SMOLLM2, CriticWeights.read().reader, str(BUNDLED / "starter-prose-sft/story")):
        load_backbone(name, as_stored=True)
    load_aligner().check()
