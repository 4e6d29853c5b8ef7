"""The `next`, `graph` and `order` commands, which inspect a planner."""

from pathlib import Path
from typing import Annotated

import typer

from basics.errors import UserError
from basics.terminal import warn


def next_phrases(
    model: Annotated[Path, typer.Argument(help="A GraphPlan model.")],
    title: str,
    phrases: Annotated[list[str] | None, typer.Argument(help="The plan so far.")] = None,
    length: Annotated[
        int | None, typer.Option(help="List only what leads to a plan of this length.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    """List the phrases that may come next in a plan, and those that are excluded."""
    from planners.graphplan.pipeline import GraphPlan

    answer = GraphPlan.open(model).next(title, phrases or (), length=length)
    if answer.warning:
        warn(answer.warning)
    if as_json:
        print(answer.model_dump_json(exclude_none=True))
        return
    for choice in answer.choices:
        print(f"{choice.score:8.3f}  {choice.words}")
    for words in answer.excluded_words:
        print(f"excluded  {words}")


def graph(
    model: Annotated[Path, typer.Argument(help="A GraphPlan model.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .graphml, .png, .svg or .pdf file.")],
    title: Annotated[str | None, typer.Argument(help="A title whose plan is marked.")] = None,
    topic: Annotated[int | None, typer.Option(help="A topic to export without a plan.")] = None,
    length: Annotated[int | None, typer.Option(help="The number of phrases in the plan.")] = None,
    seed: int = 0,
) -> None:
    """Export a topic's event graph, or draw it."""
    from planners.graphplan.export import check_target, export_graph
    from planners.graphplan.pipeline import GraphPlan

    if (title is None) == (topic is None):
        raise UserError("Give either TITLE or --topic.")
    check_target(out)
    planner = GraphPlan.open(model)
    plan = planner.plan(title, length=length, seed=seed) if title is not None else None
    if plan and plan.warning:
        warn(plan.warning)
    chosen = planner.graph(plan.topic if plan else topic or 0)
    export_graph(chosen, plan.phrases if plan else (), title or "", out)


def order(
    model: Annotated[Path, typer.Argument(help="A model from `analepsis pretrain`.")],
    events: Annotated[list[str], typer.Argument(help='Each like "Mia | had left | her keys".')],
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    """Fill in the order in time of given events."""
    from planners.bpot.pretrained import Pretrained
    from planners.loading import load
    from planners.models.manifest import Manifest, find_model
    from planners.results import show_plan
    from stories.story import Event, Sketch

    Manifest.read(find_model(model), kind="pretrained")
    given: list[Event | None] = [Event.parse(event) for event in events]
    pretrained = load(model)
    assert isinstance(pretrained, Pretrained)
    sketch = Sketch(events=given, order=pretrained.order(given))
    print(sketch.model_dump_json() if as_json else show_plan(sketch))
