"""The `prepare` command, which may use a cluster to annotate and a chat model to outline."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from basics.errors import UserError
from stories.commands import Columns, EventsOption, OrderModelOption, SrlArchive

if TYPE_CHECKING:
    from stories.outlining import Summariser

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
    flashbacks: Annotated[
        bool, typer.Option("--flashbacks", help="Add training stories retold with a flashback.")
    ] = False,
    train: Given = None,
    valid: Given = None,
    test: Given = None,
    columns: Columns = None,
    events: EventsOption = "spacy",
    srl_archive: SrlArchive = None,
    order: OrderModelOption = None,
    window: Annotated[
        int | None,
        typer.Option(min=1, metavar="WORDS", help="Divide longer training stories into windows."),
    ] = None,
    outlines: Annotated[
        str, typer.Option(metavar="events|none|MODEL", help="Who outlines prose that lacks one.")
    ] = "events",
    endpoint: Annotated[
        str | None, typer.Option(metavar="URL", help="The OpenAI-compatible API that has MODEL.")
    ] = None,
) -> None:
    """Annotate a corpus, remove its duplicates and split it."""
    from basics.files import check_vacant
    from cluster.capacity import launchable, nodes
    from cluster.connection import connect, output_location
    from cluster.mapping import map_on_cluster
    from cluster.mirror import mirrored
    from stories.annotation import Annotator
    from stories.corpus import PARTS
    from stories.preparation import Sources, gather
    from stories.readers import given_parts

    parts = {part: paths for part, paths in zip(PARTS, (train, valid, test), strict=True) if paths}
    if bool(files) == bool(parts):
        raise UserError("Give either FILE... to split, or --train, --valid and --test files.")
    if parts and split:
        raise UserError("--split has no effect on --train, --valid and --test; leave it out.")
    if files and not split:
        parts = given_parts(files)
    annotator = Annotator(events, order, srl_archive)
    summarise = _summariser(outlines, endpoint)
    sources = Sources(
        files or (),
        parts,
        columns,
        split,
        seed,
        max_words,
        flashbacks,
        window=window,
    )
    with ExitStack() as stack:
        folder = stack.enter_context(mirrored(output_location(out)))
        check_vacant(folder)
        gathered = stack.enter_context(gather(sources))
        gathered.report.preview.show()
        if gathered.needs_annotation or flashbacks:
            annotator.check()
        if spread := gathered.is_worth_spreading:
            log = stack.enter_context(tempfile.NamedTemporaryFile())
            stack.enter_context(connect(Path(log.name)))
            # Other nodes cannot be taken to have the annotator's own files.
            spread = (events == "spacy" and not order) or len(nodes() + launchable()) == 1
        report = gathered.write(folder, annotator, map_on_cluster if spread else map, summarise)
    print(report.summary())


def _summariser(outlines: str, endpoint: str | None) -> "Summariser | None":
    from stories.outlining import main_events

    if outlines in ("events", "none"):
        if endpoint:
            raise UserError("--endpoint needs the name of its model, as --outlines MODEL.")
        return main_events if outlines == "events" else None
    from planners.chat import ChatPipeline
    from rl.api import load

    if not isinstance(model := load(outlines, endpoint=endpoint), ChatPipeline):
        raise UserError(f"--outlines takes events, none or a chat model, which {outlines} is not.")
    return model.summarise
