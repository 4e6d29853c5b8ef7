"""`analepsis sheet` and `analepsis tally`. Each imports what it needs when it runs."""

import json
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
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .xlsx or .csv file to write.")],
    key: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Where to record who wrote what.", show_default="beside the sheet"
        ),
    ] = None,
    inputs: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The inputs, as given to generate --input."),
    ] = None,
    common: Annotated[
        bool, typer.Option("--common", help="Leave out the inputs that some system lacks.")
    ] = False,
    criteria: Annotated[
        str | None,
        typer.Option(
            help="The qualities to judge.",
            show_default="relevance,interestingness,coherence,overall",
        ),
    ] = None,
    rate: Annotated[
        str, typer.Option(metavar="CRITERIA", help="Rate these from 1 to 5, and rank the others.")
    ] = "",
    order: Annotated[bool, typer.Option(help="Have judges label the order of events.")] = True,
    flashbacks: Annotated[
        bool, typer.Option("--flashbacks", help="Keep only items that ask for a flashback.")
    ] = False,
    limit: Annotated[int | None, typer.Option(min=1, help="Draw this many items.")] = None,
    seed: Annotated[int | None, typer.Option(show_default="random")] = None,
) -> None:
    """Write a blind, shuffled sheet on which people compare systems, and its key."""
    from stories.human_eval.alignment import align
    from stories.human_eval.blinding import blind
    from stories.human_eval.criteria import parse_criteria
    from stories.human_eval.sheet_files import check_paths, write_sheet
    from stories.human_eval.systems import read_inputs, read_systems

    key = key or out.with_suffix(".key.json")
    check_paths(out, key)
    compared = read_systems(systems)
    asked = parse_criteria(criteria, rate, plans=compared[0].has_plans)
    items = align(compared, read_inputs(inputs) if inputs else None, common)
    if flashbacks and not (items := [item for item in items if item.has_flashback]):
        raise UserError("No story was asked for a flashback. Leave out --flashbacks.")
    seed = fresh_seed() if seed is None else seed
    blinded = blind(compared, items, asked, seed=seed, limit=limit, order=order)
    write_sheet(blinded, out, key)
    say(
        f"Wrote {len(blinded.key.items):,} items of {len(compared)} systems to {out}."
        f" Give each judge a copy, but do not show them {key}."
    )


def tally(
    key: Annotated[Path, typer.Argument(metavar="KEY", help="The key that sheet wrote.")],
    sheets: Annotated[
        list[Path], typer.Argument(metavar="SHEET...", help="One filled sheet for each judge.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Turn filled sheets into win rates, ranks, order accuracy, agreement and sign tests."""
    from stories.human_eval.answers import read_judges
    from stories.human_eval.display import format_results
    from stories.human_eval.key import SheetKey
    from stories.human_eval.tally import tally_answers

    opened = SheetKey.read(key)
    results = tally_answers(opened, read_judges(sheets, opened))
    print(json.dumps(results) if as_json else format_results(results))
