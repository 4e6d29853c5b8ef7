"""The commands that use a trained model. Each imports what it needs when it runs."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from stories.errors import UserError, excerpt
from stories.terminal import warn

INPUTS_AT_ONCE = 32


def generate(
    model: Annotated[Path, typer.Argument(help="A model folder, or the run that holds it.")],
    text: Annotated[
        str | None, typer.Argument(help="An opening sentence, a prompt or a title.")
    ] = None,
    input_file: Annotated[
        Path | None, typer.Option("--input", metavar="FILE", help="One TEXT a line.")
    ] = None,
    order: Annotated[
        str | None,
        typer.Option(
            help="When each event happens relative to the next, as in after,before,vague."
        ),
    ] = None,
    flashback: Annotated[
        list[int] | None, typer.Option(metavar="N", help="Make sentence N a flashback; repeatable.")
    ] = None,
    graph: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="A GraphPlan model to guide the sketch.")
    ] = None,
    pin: Annotated[
        list[str] | None,
        typer.Option(metavar="N=PHRASE", help="GraphPlan: pin a phrase at place N; repeatable."),
    ] = None,
    start: Annotated[
        Literal["coherent", "random"] | None, typer.Option(help="GraphPlan: how a plan starts.")
    ] = None,
    walk: Annotated[bool, typer.Option("--walk", help="GraphPlan: walk at random (GR).")] = False,
    length: Annotated[int | None, typer.Option(help="Sentences, an opening included.")] = None,
    n: Annotated[int, typer.Option("--n", help="Stories for each input.")] = 1,
    seed: Annotated[int | None, typer.Option(show_default="random")] = None,
    temperature: Annotated[float | None, typer.Option(help="For planning; 0 is greedy.")] = None,
    plan_only: Annotated[bool, typer.Option("--plan-only", help="Stop at the plan.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="One JSON line an input.")] = False,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or another torch device.")] = "auto",
) -> None:
    """Plan and write stories with a trained model."""
    from planners import asking
    from planners.display import show_plan, show_story, story_answer
    from planners.loading import load

    if (text is None) == (input_file is None):
        raise UserError("Give either TEXT or --input FILE.")
    texts = _lines(input_file) if input_file else [text or ""]
    asking.read_texts(texts)
    writer = load(model, device)
    seed = asking.fresh_seed() if seed is None else seed
    own: dict[str, dict[str, Any]] = {
        "bpot": {"order": order, "flashback": flashback, "graph": graph},
        "graphplan": {"pin": pin, "start": start, "walk": walk or None},
    }
    options = own.pop(writer.manifest.kind)
    options.update(length=length, temperature=temperature)
    if foreign := [name for other in own.values() for name in other if other[name] is not None]:
        raise UserError(f"--{foreign[0]} is not for a {writer.manifest.kind} model.")
    options["flashbacks"] = options.pop("flashback", None)
    options["phrases"] = _pins(options.pop("pin", None), length or writer.manifest.length)
    if graph:
        from planners.graphplan.writer import GraphPlan

        options["graph"] = GraphPlan.open(graph)
    options = {name: value for name, value in options.items() if value is not None}

    for first in range(0, len(texts), INPUTS_AT_ONCE):
        batch = texts[first : first + INPUTS_AT_ONCE]
        planned = writer.plan(batch, n=n, seed=seed, **options)
        plans = [plan for alternatives in planned for plan in alternatives]
        for warning in dict.fromkeys(filter(None, (getattr(p, "warning", None) for p in plans))):
            warn(warning)
        if plan_only:
            key, shown = "plans", list(map(show_plan, plans))
            answers = [plan.model_dump(exclude_none=True) for plan in plans]
        else:
            stories = writer.write([text for text in batch for _ in range(n)], plans)
            key, shown = "stories", list(map(show_story, stories, plans))
            answers = list(map(story_answer, stories))
        for place in range(0, len(plans), n):
            line = json.dumps({key: answers[place : place + n], "seed": seed})
            print(line if as_json else "\n\n".join(shown[place : place + n]) + "\n")


def next_phrases(
    model: Annotated[Path, typer.Argument(help="A GraphPlan model.")],
    title: str,
    phrases: Annotated[list[str] | None, typer.Argument(help="The plan so far.")] = None,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    """List the phrases that may come next in a plan, and those that are excluded."""
    from planners.graphplan.writer import GraphPlan

    answer = GraphPlan.open(model).next(title, phrases or ())
    if answer.warning:
        warn(answer.warning)
    if as_json:
        print(answer.model_dump_json(exclude_none=True))
        return
    for choice in answer.choices:
        print(f"{choice.score:8.3f}  {choice.words}")
    for phrase in answer.excluded:
        print(f"excluded  {phrase}")


def graph(
    model: Annotated[Path, typer.Argument(help="A GraphPlan model.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .graphml, .png, .svg or .pdf file.")],
    title: Annotated[str | None, typer.Argument(help="Plan this, and mark the plan.")] = None,
    topic: Annotated[int | None, typer.Option(help="Or export this topic, with no plan.")] = None,
    length: Annotated[int | None, typer.Option(help="The plan's phrases.")] = None,
    seed: int = 0,
) -> None:
    """Export a topic's event graph, or draw it."""
    from planners.graphplan import drawing
    from planners.graphplan.writer import GraphPlan

    if (title is None) == (topic is None):
        raise UserError("Give either TITLE or --topic.")
    drawing.check_target(out)
    planner = GraphPlan.open(model)
    plan = planner.plan(title, length=length, seed=seed) if title is not None else None
    if plan and plan.warning:
        warn(plan.warning)
    chosen = planner.graph(plan.topic if plan else topic or 0)
    drawing.export(chosen, plan.phrases if plan else (), title or "", out)


def _pins(pins: list[str] | None, length: int) -> list[str | None] | None:
    """`--pin 2=buy` as a list of phrases. A negative place counts from the end."""
    if not pins:
        return None
    from planners import asking

    asking.check_count("length", length, 1, asking.MAX_LENGTH)
    phrases: list[str | None] = [None] * length
    for pin in pins:
        match = re.fullmatch(r"\s*(-?[0-9]{1,9})\s*=(.+)", pin)
        if not match or not 1 <= abs(place := int(match[1])) <= length:
            raise UserError(f"--pin takes N=PHRASE with N from 1 to {length}, not {excerpt(pin)}.")
        if phrases[index := place - 1 if place > 0 else place]:
            raise UserError(f"--pin names place {index % length + 1} twice.")
        phrases[index] = match[2].strip()
    return phrases


def _lines(path: Path) -> list[str]:
    from stories.readers.source import Source

    if not path.is_file():
        raise UserError(f"{path} does not exist. Check the path.")
    return [text.strip() for _, text in Source(path).lines() if text.strip()]
