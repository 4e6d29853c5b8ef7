"""The commands that spread work over a cluster, and how any command comes to read URIs."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from pathlib import Path
from typing import Annotated

import typer

from basics.errors import UserError
from cluster.hub import hub_model
from cluster.hub_datasets import dataset_uri, download_dataset
from cluster.storage import as_uri, local
from stories.commands import Columns, EventsOption, OrderModelOption, SrlArchive

MODEL_PARAMETERS = ("model", "graph", "a", "b")
"""The commands' parameters in which `hf://` names a model."""

Given = Annotated[
    list[Path] | None, typer.Option(metavar="FILE", help="This part of an already split corpus.")
]
DATA_PARAMETERS = ("data", "files", "train", "valid", "test")
"""The commands' parameters in which `hf://` names a dataset."""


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
        report = gathered.write(folder, annotator, map_on_cluster if spread else map)
    print(report.summary())


def with_downloads(command: Callable[..., None], writes_to_s3: bool = False) -> Callable[..., None]:
    """The command, with each `s3://` or `hf://` URI among its inputs downloaded first."""

    def staged(name: str, value: object) -> object:
        may_be_data = name not in ("out", "save", "model", "graph")
        if may_be_data and (uri := dataset_uri(value, name in DATA_PARAMETERS)):
            return download_dataset(uri)
        if isinstance(value, list):
            return [staged(name, each) for each in value]
        if name in MODEL_PARAMETERS and (model := hub_model(value)):
            return model.download()
        if not isinstance(value, Path) or not as_uri(value) or (name == "out" and writes_to_s3):
            return value
        if name in ("out", "save"):
            raise UserError(f"This command's --{name} takes a local path, not {as_uri(value)}.")
        return local(value)

    @wraps(command)
    def run(**arguments: object) -> None:
        command(**{name: staged(name, value) for name, value in arguments.items()})

    return run
