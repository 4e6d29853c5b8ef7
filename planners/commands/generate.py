"""`analepsis generate`."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from basics.errors import UserError, excerpt
from basics.seeds import fresh_seed
from basics.terminal import warn
from planners.limits import MAX_LENGTH

INPUTS_AT_ONCE = 32

Beams = Annotated[int, typer.Option(help="Beam search, in each stage whose temperature is 0.")]
Precision = Annotated[
    Literal["auto", "fp32"], typer.Option(help="auto decodes BPOT with int8 weights on a CPU.")
]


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
        typer.Option(
            metavar="N=EVENT",
            help='Pin "Mia | had left | her keys", or a GraphPlan phrase, at place N; repeatable.',
        ),
    ] = None,
    plan_file: Annotated[
        Path | None,
        typer.Option("--plan", metavar="FILE", help="Follow a plan, as --plan-only --json prints."),
    ] = None,
    sentence: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="The story so far; repeatable.")
    ] = None,
    ban: Annotated[
        list[str] | None, typer.Option(metavar="WORD", help="Never write this; repeatable.")
    ] = None,
    start: Annotated[
        Literal["coherent", "random"] | None, typer.Option(help="GraphPlan: how a plan starts.")
    ] = None,
    walk: Annotated[bool, typer.Option("--walk", help="GraphPlan: walk at random (GR).")] = False,
    length: Annotated[int | None, typer.Option(help="Sentences, an opening included.")] = None,
    n: Annotated[int, typer.Option("--n", help="Stories for each input.")] = 1,
    seed: Annotated[int | None, typer.Option(show_default="random")] = None,
    temperature: Annotated[float | None, typer.Option(help="For planning; 0 is greedy.")] = None,
    story_temperature: Annotated[float, typer.Option(help="For the sentences.")] = 0.0,
    top_k: Annotated[int | None, typer.Option(help="Sample among this many tokens.")] = None,
    top_p: Annotated[float, typer.Option(help="Sample within this much probability.")] = 1.0,
    beams: Beams = 1,
    plan_only: Annotated[bool, typer.Option("--plan-only", help="Stop at the plan.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="One JSON line an input.")] = False,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or another torch device.")] = "auto",
    precision: Precision = "auto",
) -> None:
    """Plan and write stories with a trained model."""
    from planners import asking
    from planners.loading import load
    from planners.models.manifest import Manifest, find_model

    if (text is None) == (input_file is None):
        raise UserError("Give either TEXT or --input FILE.")
    texts = _lines(input_file) if input_file else [text or ""]
    asking.read_texts(texts)
    manifest = Manifest.read_writer(find_model(model))
    given = _read_plan(plan_file, manifest.kind) if plan_file else None
    if given and plan_only:
        raise UserError("--plan is for writing a story; leave out --plan-only, or use --pin.")
    seed = fresh_seed() if seed is None else seed
    own: dict[str, dict[str, Any]] = {
        "bpot": {"order": order, "flashback": flashback, "graph": graph},
        "graphplan": {"start": start, "walk": walk or None},
    }
    options = own.pop(manifest.kind) | {"length": length, "temperature": temperature}
    if foreign := [name for other in own.values() for name in other if other[name] is not None]:
        raise UserError(f"--{foreign[0]} is not for a {manifest.kind} model.")
    options["flashbacks"] = options.pop("flashback", None)
    usual = max([asking.length_after(sentence or (), manifest.length), *(flashback or ())])
    pins = _pins(pin, length or (order.count(",") + 2 if order else usual))
    options["events" if manifest.kind == "bpot" else "phrases"] = pins
    wording = {
        "sentences": sentence,
        "banned_words": ban,
        "top_k": top_k,
        "top_p": top_p,
        "beams": beams,
    }
    if manifest.kind == "bpot" or not plan_only:
        options |= wording
    elif sentence:
        raise UserError("GraphPlan takes --sentence only for a story; with --plan-only, use --pin.")
    if graph:
        from planners.graphplan.writer import GraphPlan

        options["graph"] = GraphPlan.open(graph)
    options = {name: value for name, value in options.items() if value is not None}
    options |= {"n": n, "seed": seed}

    writer = load(model, device, precision)
    for first in range(0, len(texts), INPUTS_AT_ONCE):
        batch = texts[first : first + INPUTS_AT_ONCE]
        if plan_only:
            results = [(None, plan) for plans in writer.plan(batch, **options) for plan in plans]
        else:
            results = writer.write_with_plans(
                batch, given, story_temperature=story_temperature, **options
            )
        _print(results, n, seed, as_json)


def _print(results: list[tuple[Any, Any]], n: int, seed: int, as_json: bool) -> None:
    """Each input's `n` results, which are a story, or `None`, and its plan."""
    from planners.display import show_plan, show_story, story_answer

    for warning in dict.fromkeys(filter(None, (getattr(p, "warning", None) for _, p in results))):
        warn(warning)
    for own in (results[place : place + n] for place in range(0, len(results), n)):
        if not as_json:
            print(
                *(show_story(s, p) if s else show_plan(p) for s, p in own), "", sep="\n\n", end=""
            )
        elif own[0][0] is None:
            plans = [plan.model_dump(exclude_none=True) for _, plan in own]
            print(json.dumps({"plans": plans, "seed": seed}))
        else:
            print(json.dumps({"stories": [story_answer(*pair) for pair in own], "seed": seed}))


def _pins(pins: list[str] | None, length: int) -> list[str | None] | None:
    """`--pin 2=buy` as a list with an entry for each place. A negative one counts from the end."""
    if not pins:
        return None
    from planners import asking

    asking.check_count("length", length, 1, MAX_LENGTH)
    places: list[str | None] = [None] * length
    for pin in pins:
        match = re.fullmatch(r"\s*(-?[0-9]{1,9})\s*=(.+)", pin)
        if not match or not 1 <= abs(place := int(match[1])) <= length:
            wanted = f"N=EVENT or N=PHRASE with N from 1 to {length}"
            raise UserError(f"--pin takes {wanted}, not {excerpt(pin)}.")
        if places[index := place - 1 if place > 0 else place]:
            raise UserError(f"--pin names place {index % length + 1} twice.")
        places[index] = match[2].strip()
    return places


def _read_plan(path: Path, kind: str) -> dict[str, Any]:
    """A plan's own fields: from the plan itself, a story's record, or an answer that holds one."""
    try:
        fields = json.loads("\n".join(_lines(path)))
    except (json.JSONDecodeError, RecursionError) as error:
        raise UserError(f"{path} must hold one plan as JSON: {error}.") from error
    match fields:
        case {"plans": [dict(plan)]} | {"stories": [dict(plan)]}:
            fields = plan
    match kind, fields:
        case "graphplan", {"phrases": phrases}:
            return {"phrases": phrases}
        case "bpot", {"events": list(events)}:
            return {
                "events": events,
                "order": fields.get("order") or ["before"] * (len(events) - 1),
            }
    raise UserError(
        f"{path} must hold one plan, with {'`events`' if kind == 'bpot' else '`phrases`'}."
    )


def _lines(path: Path) -> list[str]:
    from stories.readers.text_files import TextFile

    if not path.is_file():
        raise UserError(f"{path} does not exist. Check the path.")
    return [text.strip() for _, text in TextFile(path).lines() if text.strip()]
