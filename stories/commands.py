"""The commands that work on stories alone. Each imports what it needs when it runs."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from stories.errors import UserError
from stories.terminal import warn


class Events(StrEnum):
    spacy = "spacy"
    allennlp = "allennlp"


Files = Annotated[
    list[Path], typer.Argument(help="Files or folders of stories.", metavar="FILE...")
]
Columns = Annotated[
    str | None, typer.Option(help="Settle an ambiguous table, as in title=2,sentences=3-7.")
]
EventsOption = Annotated[Events, typer.Option(help="What finds each sentence's event.")]
SrlArchive = Annotated[
    str | None, typer.Option(help="AllenNLP's SRL model. [default: the published one]")
]
OrderModel = Annotated[
    Path | None, typer.Option(metavar="MODEL", help="Label order with what train-order made.")
]


def annotate(
    files: Files,
    columns: Columns = None,
    events: EventsOption = Events.spacy,
    srl_archive: SrlArchive = None,
    order: OrderModel = None,
) -> None:
    """Print each story as a record with its events and order."""
    from stories.annotation import Annotator
    from stories.language import looks_english
    from stories.preparation import chunks, identity
    from stories.readers import Found, Skipped, read
    from stories.report import describe, refuse_wrong_annotations

    annotator = Annotator(events.value, order, srl_archive)
    rows = list(read(files, columns))
    skipped = [row for row in rows if isinstance(row, Skipped)]
    found = [row for row in rows if isinstance(row, Found)]
    refuse_wrong_annotations(skipped)
    if not found:
        raise UserError(" ".join(["There is no story to annotate.", *describe("Skipped", skipped)]))
    if not all(row.story.annotated for row in found):
        annotator.check()
    for chunk in chunks(row.story for row in found):
        for story in annotator(chunk):
            print(story.model_copy(update={"id": story.id or identity(story)}).model_dump_json())
    for row in skipped:
        warn(f"{row.file}:{row.line} is not a story ({row.reason}): {row.detail}")
    if foreign := [row for row in found if not looks_english(row.story.text)]:
        warn(
            f"{len(foreign):,} stories do not look like English, the first at "
            f"{foreign[0].file}:{foreign[0].line}. Their annotations will be poor."
        )
