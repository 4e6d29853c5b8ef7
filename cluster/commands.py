"""The commands that spread work over a cluster."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from stories.commands import Columns, EventsOption, OrderModel, SrlArchive
from stories.errors import UserError

Given = Annotated[
    list[Path] | None, typer.Option(metavar="FILE", help="This part of an already split corpus.")
]


def prepare(
    out: Annotated[Path, typer.Option(metavar="DATA", help="The folder to write.")],
    files: Annotated[
        list[Path] | None, typer.Argument(help="Files or folders of stories.", metavar="FILE...")
    ] = None,
    split: Annotated[
        str | None, typer.Option(help="Shares of train, valid and test.", show_default="90:5:5")
    ] = None,
    seed: Annotated[int, typer.Option(help="Picks the split.")] = 0,
    max_words: Annotated[int | None, typer.Option(min=1, help="Drop longer stories.")] = None,
    train: Given = None,
    valid: Given = None,
    test: Given = None,
    columns: Columns = None,
    events: EventsOption = "spacy",
    srl_archive: SrlArchive = None,
    order: OrderModel = None,
) -> None:
    """Annotate a corpus, remove its duplicates and split it."""
    from cluster.connection import connect, lasting
    from cluster.mapping import map_on_cluster
    from stories.annotation import Annotator
    from stories.corpus import PARTS
    from stories.files import check_vacant
    from stories.preparation import Sources, gather, given_parts

    parts = {part: paths for part, paths in zip(PARTS, (train, valid, test), strict=True) if paths}
    if bool(files) == bool(parts):
        raise UserError("Give either FILE... to split, or --train, --valid and --test files.")
    if parts and split:
        raise UserError("--split has no effect on --train, --valid and --test; leave it out.")
    if files and len(files) == 1 and not split:
        parts = given_parts(files[0])
    out = lasting(out)
    check_vacant(out)
    annotator = Annotator(events, order, srl_archive)
    sources = Sources(files or (), parts, columns, split or Sources.split, seed, max_words)
    with gather(sources) as gathered:
        if gathered.needs_annotation:
            annotator.check()
        if gathered.is_worth_spreading:
            with tempfile.NamedTemporaryFile() as log, connect(Path(log.name)):
                report = gathered.write(out, annotator, map_on_cluster)
        else:
            report = gathered.write(out, annotator)
    print(report.summary())
