"""`analepsis sheet` and `analepsis tally`. Each imports what it needs when it runs."""

from pathlib import Path
from typing import Annotated

import typer

from basics.errors import UserError
from basics.seeds import fresh_seed
from basics.terminal import say


def sheet(
    systems: Annotated[
        list[str],
        typer.Argument(metavar="NAME=FILE...", help="Each system's stories, or its plans."),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The sheet: .xlsx or .csv.")],
    key: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Who wrote what.", show_default="beside the sheet"),
    ] = None,
    inputs: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="One a line, as generate --input took them."),
    ] = None,
    common: Annotated[
        bool, typer.Option("--common", help="Leave out the inputs that some system lacks.")
    ] = False,
    criteria: Annotated[
        str | None,
        typer.Option(
            help="What to judge.", show_default="relevance,interestingness,coherence,overall"
        ),
    ] = None,
    rate: Annotated[
        str, typer.Option(metavar="CRITERIA", help="Rate these from 1 to 5, and rank the others.")
    ] = "",
    order: Annotated[bool, typer.Option(help="Have order labelled where one was asked.")] = True,
    flashbacks: Annotated[
        bool, typer.Option("--flashbacks", help="Only the items where a flashback was asked.")
    ] = False,
    limit: Annotated[int | None, typer.Option(min=1, help="Draw this many items.")] = None,
    seed: Annotated[int | None, typer.Option(show_default="random")] = None,
) -> None:
    """Write a blind, shuffled sheet on which people compare systems, and its key."""
    from stories.human_eval import aligning, blinding, outputs, writing
    from stories.human_eval.criteria import parse_criteria

    key = key or out.with_suffix(".key.json")
    writing.check_places(out, key)
    read = outputs.read_systems(systems)
    asked = parse_criteria(criteria, rate, plans=read[0].has_plans)
    items = aligning.align(read, outputs.read_inputs(inputs) if inputs else None, common)
    if flashbacks and not (items := [item for item in items if item.has_flashback]):
        raise UserError("No story was asked for a flashback. Leave out --flashbacks.")
    seed = fresh_seed() if seed is None else seed
    form = blinding.blind(read, items, asked, seed=seed, limit=limit, order=order)
    writing.write(form, out, key)
    say(
        f"Wrote {len(form.key.items):,} items of {len(read)} systems to {out}."
        f" Give each judge a copy, and keep {key} from them."
    )


def tally(
    key: Annotated[Path, typer.Argument(metavar="KEY", help="The key that sheet wrote.")],
    sheets: Annotated[
        list[Path], typer.Argument(metavar="SHEET...", help="One filled sheet for each judge.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Turn filled sheets into win rates, ranks, order accuracy, agreement and sign tests."""
    import json

    from stories.human_eval.answers import read_judges
    from stories.human_eval.display import tables
    from stories.human_eval.key import Key
    from stories.human_eval.tallying import count

    opened = Key.read(key)
    results = count(opened, read_judges(sheets, opened))
    print(json.dumps(results) if as_json else tables(results))
