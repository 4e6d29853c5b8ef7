"""The commands that work on stories alone. Each imports what it needs when it runs."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from basics.batches import batches
from basics.errors import UserError
from basics.terminal import warn

if TYPE_CHECKING:
    from stories.readers import Found
    from stories.story import Story


Files = Annotated[
    list[Path], typer.Argument(help="Files or folders of stories.", metavar="FILE...")
]
Columns = Annotated[
    str | None, typer.Option(help="Say which column is which, as in title=2,sentences=3-7.")
]
EventsOption = Annotated[Literal["spacy", "allennlp"], typer.Option(help="The event extractor.")]
SrlArchive = Annotated[
    str | None, typer.Option(help="AllenNLP's SRL model.", show_default="the published one")
]
OrderModelOption = Annotated[
    Path | None, typer.Option(metavar="MODEL", help="Label order with a model from train-order.")
]


def annotate(
    files: Files,
    columns: Columns = None,
    events: EventsOption = "spacy",
    srl_archive: SrlArchive = None,
    order: OrderModelOption = None,
) -> None:
    """Print each story as a record with its events and order."""
    from stories.annotation import Annotator
    from stories.language import looks_english
    from stories.preparation import chunks
    from stories.story import identity

    annotator = Annotator(events, order, srl_archive)
    found = _read_all(files, columns)
    if not all(row.story.annotated for row in found):
        annotator.check()
    for chunk in chunks(row.story for row in found):
        for story in annotator(chunk):
            named = story.model_copy(update={"id": story.id or identity(story.text)})
            print(named.model_dump_json())
    if foreign := [row for row in found if not looks_english(row.story.text)]:
        warn(
            f"{len(foreign):,} stories do not look like English, the first at "
            f"{foreign[0].file}:{foreign[0].line}. Their annotations will be poor."
        )


def align(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Stories, each with an `outline`.")],
    outline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The outline, for a text of one story.")
    ] = None,
    encoder: Annotated[
        str | None, typer.Option(help="The sentence encoder.", show_default="MiniLM-L6")
    ] = None,
    entailer: Annotated[
        str | None, typer.Option(help="The model of entailment.", show_default="the bundled one")
    ] = None,
    columns: Columns = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line for each story.")] = False,
) -> None:
    """Find which event each sentence tells, and how far each event is delivered."""
    from stories.readers import read_texts
    from stories.readers.outlines import read_outline

    events = read_outline(outline) if outline else None
    if events and file.suffix.lower() in ("", ".txt", ".md"):
        stories = [row.story for row in _read_all([file], columns or "story=file")]
    else:
        texts = read_texts(file, columns=columns)
        for text in (text for text in texts if not (events or text.outline)):
            raise UserError(
                f"{text.file}, line {text.line} has no outline. Add a column of that name, or give "
                "--outline FILE."
            )
        stories = [text.as_story() for text in texts]
    stories = [story.model_copy(update={"outline": events or story.outline}) for story in stories]
    from stories.alignment import load_aligner

    aligner = load_aligner(encoder, entailer)
    for story in (each for few in batches(stories, 64) for each in aligner.aligned(few)):
        shown = story.model_dump(include={"tells", "delivered"})
        print(json.dumps(shown) if as_json else _show_alignment(story), flush=True)


def _show_alignment(story: "Story") -> str:
    events = zip(story.outline or (), story.delivered or (), strict=True)
    lines = [f"{n:>3}. {far:4.0%}  {event}" for n, (event, far) in enumerate(events, start=1)]
    told = zip(story.tells or (), story.sentences, strict=True)
    return "\n".join([*lines, "", *(f"{n or '-':>3}  {sentence}" for n, sentence in told), ""])


def train_order(
    files: Files,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The folder to write.")],
    encoder: Annotated[
        str | None, typer.Option(help="A Hugging Face name or folder.", show_default="MiniLM-L6")
    ] = None,
    epochs: Annotated[int, typer.Option(min=1)] = 3,
    columns: Columns = None,
) -> None:
    """Train an order labeller on labelled stories, for --order MODEL."""
    found = _read_all(files, columns)
    from stories.annotation import order_model

    stories = [row.story for row in found]
    print(order_model.train(stories, out, encoder or order_model.ENCODER, epochs=epochs))


def _read_all(files: list[Path], columns: str | None) -> "list[Found]":
    """Every story in the files, with a warning for each row that is skipped."""
    from stories.readers import Found, Skipped, read
    from stories.report import describe, refuse_wrong_annotations

    rows = list(read(files, columns))
    skipped = [row for row in rows if isinstance(row, Skipped)]
    refuse_wrong_annotations(skipped)
    if len(skipped) == len(rows):
        raise UserError(" ".join(["There is no story to read.", *describe("Skipped", skipped)]))
    for row in skipped:
        warn(f"{row.file}:{row.line} is not a story ({row.reason}): {row.detail}")
    return [row for row in rows if isinstance(row, Found)]
