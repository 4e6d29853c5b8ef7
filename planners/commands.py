"""The commands that use a trained model. Each imports what it needs when it runs."""

import json
from pathlib import Path
from typing import Annotated

import typer

from stories.errors import UserError

INPUTS_AT_ONCE = 32


def generate(
    model: Annotated[Path, typer.Argument(help="A model folder, or the run that holds it.")],
    text: Annotated[str | None, typer.Argument(help="An opening sentence or a prompt.")] = None,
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
    length: Annotated[int | None, typer.Option(help="Sentences, an opening included.")] = None,
    n: Annotated[int, typer.Option("--n", help="Stories for each input.")] = 1,
    seed: Annotated[int | None, typer.Option(show_default="random")] = None,
    temperature: Annotated[
        float | None, typer.Option(help="For planning; 0 is greedy.", show_default="0.7")
    ] = None,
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
    options = {
        "order": order,
        "flashbacks": flashback,
        "length": length,
        "temperature": temperature,
    }
    options = {name: value for name, value in options.items() if value is not None}
    make = writer.plan if plan_only else writer.write
    for start in range(0, len(texts), INPUTS_AT_ONCE):
        for results in make(texts[start : start + INPUTS_AT_ONCE], n=n, seed=seed, **options):
            if not as_json:
                print(*map(show_plan if plan_only else show_story, results), sep="\n\n", end="\n\n")
            elif plan_only:
                print(json.dumps({"plans": [plan.model_dump() for plan in results], "seed": seed}))
            else:
                print(json.dumps({"stories": list(map(story_answer, results)), "seed": seed}))


def _lines(path: Path) -> list[str]:
    from stories.readers.source import Source

    if not path.is_file():
        raise UserError(f"{path} does not exist. Check the path.")
    return [text.strip() for _, text in Source(path).lines() if text.strip()]
