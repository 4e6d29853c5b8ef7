"""The `generate` command. A parameter that is named like a request's option is passed on as one."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from basics.batches import batches
from basics.errors import UserError, excerpt
from basics.files import cache_folder, private_folder, write_text
from basics.seeds import fresh_seed
from basics.terminal import starting_up, warn
from planners.commands.critic import CriticName
from stories.commands import Columns

INPUTS_AT_ONCE = 32

Beams = Annotated[int, typer.Option(help="The beam width for each stage whose temperature is 0.")]
Precision = Annotated[
    Literal["auto", "fp32"], typer.Option(help="auto is bf16 on a GPU, and int8 on a CPU.")
]


def generate(
    model: Annotated[Path, typer.Argument(help="A model or its run, or any chat model.")],
    text: Annotated[
        str | None, typer.Argument(help="An opening sentence, a prompt or a title.")
    ] = None,
    input_file: Annotated[
        Path | None,
        typer.Option("--input", metavar="FILE", help="A table of prompts, or a TEXT on each line."),
    ] = None,
    outline_file: Annotated[
        Path | None,
        typer.Option("--outline", metavar="FILE", help="The events to tell, one on each line."),
    ] = None,
    words: Annotated[
        int | None, typer.Option(help="The length of the story.", show_default="40 an event")
    ] = None,
    endpoint: Annotated[
        str | None, typer.Option(metavar="URL", help="The OpenAI-compatible API that has MODEL.")
    ] = None,
    planner: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="A BPOT or GraphPlan model to plan with.")
    ] = None,
    system: Annotated[str | None, typer.Option(help="The writer's instructions.")] = None,
    revise: Annotated[
        Path | None,
        typer.Option(metavar="STORY.json", help="Write again only what an edited outline touches."),
    ] = None,
    one_pass: Annotated[
        bool, typer.Option("--one-pass", help="Show the model's one reply, unchecked.")
    ] = False,
    tries: Annotated[
        int | None, typer.Option(help="How often a passage may be written.", show_default="8")
    ] = None,
    input_kind: Annotated[
        Literal["opening", "title", "prompt"] | None,
        typer.Option(help="What TEXT is.", show_default="an opening if it ends like a sentence"),
    ] = None,
    order: Annotated[
        str | None, typer.Option(help="When each event happens relative to the next: after,vague.")
    ] = None,
    flashback: Annotated[
        list[int] | None, typer.Option(metavar="N", help="Make event N a flashback; repeatable.")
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
    sentences: Annotated[
        list[str] | None,
        typer.Option("--sentence", metavar="TEXT", help="Continue from this sentence; repeatable."),
    ] = None,
    banned_words: Annotated[
        list[str] | None,
        typer.Option("--ban", metavar="WORD", help="Never write this word; repeatable."),
    ] = None,
    ban_forms: Annotated[
        bool, typer.Option("--ban-forms", help="Ban those words' other forms too.")
    ] = False,
    start: Annotated[
        Literal["coherent", "random"] | None, typer.Option(help="How GraphPlan starts a plan.")
    ] = None,
    walk: Annotated[bool, typer.Option("--walk", help="Walk GraphPlan's graph at random.")] = False,
    length: Annotated[int | None, typer.Option(help="Events to plan, with any opening.")] = None,
    max_tokens: Annotated[int | None, typer.Option(help="A chat model's longest reply.")] = None,
    n: Annotated[int, typer.Option("--n", help="How many stories to write for each input.")] = 1,
    best_of: Annotated[
        int | None, typer.Option(metavar="N", help="Write N stories, and keep the critic's best.")
    ] = None,
    critic: CriticName = None,
    seed: Annotated[int | None, typer.Option(show_default="random")] = None,
    temperature: Annotated[
        float | None, typer.Option(help="How freely the plan is sampled; 0 is greedy.")
    ] = None,
    story_temperature: Annotated[
        float | None,
        typer.Option(help="How freely sentences are worded.", show_default="0; 0.7 with no plan"),
    ] = None,
    top_k: Annotated[int | None, typer.Option(help="Sample among this many tokens.")] = None,
    top_p: Annotated[float | None, typer.Option(help="Sample within this probability.")] = None,
    beams: Beams = 1,
    plan_only: Annotated[bool, typer.Option("--plan-only", help="Stop at the plan.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print each answer as JSON.")] = False,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or another torch device.")] = "auto",
    precision: Precision = "auto",
    columns: Columns = None,
) -> None:
    """Write a story that follows an outline, or plan one first."""
    flags = dict(locals())
    from planners.commands.printing import Printer
    from planners.loading import load_writer
    from planners.models.manifest import PLAIN, Manifest, find_writer
    from planners.request import ChatOptions, GenerationRequest, default_length, option_names
    from planners.results import Unfinished
    from stories.readers.outlines import read_answer, read_outline
    from stories.readers.prompts import read_inputs

    if (text and input_file) or (text, input_file, outline_file, revise, plan_file) == (None,) * 5:
        raise UserError("Give either TEXT or --input FILE, or else --outline FILE.")
    texts: Sequence[object] = read_inputs(input_file, columns) if input_file else [text or ""]
    flags["outline"] = read_outline(outline_file) if outline_file else None
    flags["revise"] = read_answer(revise) if revise else None
    manifest = Manifest(**PLAIN) if endpoint else Manifest.read_writer(find_writer(model))
    kind, is_bpot = manifest.request_kind, manifest.kind == "bpot"
    plan = _read_plan(plan_file, kind) if plan_file else None
    if plan and plan_only:
        raise UserError("--plan is for writing a story; leave out --plan-only, or use --pin.")
    if best_of and plan_only:
        raise UserError("--best-of chooses among stories; leave out --plan-only.")
    others = ("start", "walk") if is_bpot else ("input_kind", "order", "flashback", "graph")
    of_chat = [name for name in ChatOptions.model_fields if name not in option_names("bpot")]
    for flag in (*others, *of_chat * (kind != "chat")):
        if flags.get(flag):
            hint = " Give a chat model, such as starter-prose." * (flag in of_chat)
            raise UserError(f"--{flag.replace('_', '-')} is not for a {kind} model.{hint}")
    if sentences and plan_only and not is_bpot:
        raise UserError("GraphPlan takes --sentence only for a story; with --plan-only, use --pin.")

    usual = max([default_length(manifest.length, len(sentences or ())), *(flashback or ())])
    pins = _pins(pin, length or (order.count(",") + 2 if order else usual)) if pin else None
    seed = fresh_seed() if seed is None else seed
    flags |= {"flashbacks": flashback, "events": pins, "phrases": pins, "seed": seed}
    if graph:
        from planners.graphplan.pipeline import GraphPlan

        flags["graph"] = GraphPlan.open(graph)
    options = {name: flags.get(name) for name in option_names(kind)}
    requests = [GenerationRequest.parse(kind, each, plan, plan_only, **options) for each in texts]
    if not input_kind and (kind == "chat" or manifest.input == "any"):  # A column's name tells.
        kinds = (getattr(each, "kind", None) for each in texts)
        requests = [each.replace(input_kind=own) for each, own in zip(requests, kinds, strict=True)]

    if planner:
        Manifest.read_writer(find_writer(planner))
    if kind == "chat":
        from planners.prose.settling import settled, wants_prose

        for each in requests:  # A mistake shows before the model has loaded.
            if endpoint or wants_prose(each, manifest.words):
                settled(each, manifest.words)
    with starting_up():
        pipeline = load_writer(model, device, precision, endpoint)
    pipeline.critic, printer = critic, Printer(seed, as_json)
    if warning := pipeline.input_warning(requests):
        warn(warning)
    is_live = kind == "chat" and len(requests) * n == 1 and not (as_json or plan_only)
    for batch in batches(requests, INPUTS_AT_ONCE):
        try:
            results = pipeline.generate(pipeline.prepare(batch), streams=[printer] * is_live)
        except Unfinished as error:
            printer.finish(error.results, 1)
            raise UserError(f"{error}{_keep(error.results, seed)}") from None
        printer.finish(results, n)


def _keep(results: Sequence[Any], seed: int) -> str:
    """Save each unfinished story, and say where."""
    from planners.results import json_answer

    places = []
    for result in (result for result in results if result.story.finish_reason == "error"):
        places.append(private_folder(cache_folder() / "unfinished") / f"{fresh_seed()}.json")
        write_text(places[-1], json.dumps(json_answer([result], seed, echo=True)))
    return "".join(f" To go on, give --revise {place}." for place in places[:3])


def _pins(pins: list[str], length: int) -> list[str | None]:
    """Turn `--pin 2=buy` into an entry for each place. A negative place counts from the end."""
    from planners.request import check_range

    check_range("length", length, 1)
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
    """Read a plan from a file that holds the plan, a story, or the answer of `generate --json`."""
    from stories.readers.outlines import read_answer

    fields = read_answer(path)
    match kind, fields:
        case "graphplan", {"phrases": phrases}:
            return {"phrases": phrases}
        case "bpot", {"events": list(events)}:
            order = fields.get("order") or ["before"] * (len(events) - 1)
            return {"events": events, "order": order}
        case "chat", {"outline": outline}:
            return {"outline": outline}
    needed = {"bpot": "events", "chat": "outline"}.get(kind, "phrases")
    raise UserError(f"{path} must hold one plan, with `{needed}`.")
