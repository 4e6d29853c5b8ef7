"""`evaluate`: a model's held-out stories, spread over the cluster in chunks."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from basics.errors import UserError
from basics.files import write_text
from basics.terminal import progress, warn
from cluster.capacity import launchable, nodes
from cluster.connection import connect
from cluster.home import Home
from cluster.mapping import map_on_cluster
from planners.evaluation import EVALUATORS, Outcome, figures
from planners.models.manifest import Manifest, find_model
from stories.annotation import Annotator
from stories.corpus import Corpus, is_prepared
from stories.metrics.intervals import Figure
from stories.readers import Found, read
from stories.story import Story

CHUNK = 32


def held_out(
    data: Path, split: Literal["test", "valid"], limit: int | None, columns: str | None
) -> list[Story]:
    if is_prepared(data):
        stories = getattr(Corpus(data), split)[:limit]
    else:
        rows = list(islice(read([data], columns), limit))
        stories = Annotator()([row.story for row in rows if isinstance(row, Found)])
        if stories and len(stories) < len(rows):
            warn(
                f"{len(rows) - len(stories):,} rows hold no story; `analepsis prepare` lists them."
            )
    if not stories:
        where = f"The {split} split of {data}" if is_prepared(data) else data
        raise UserError(f"{where} has no stories. Give other data, or another --split.")
    return stories


def evaluate_model(
    model: Path, stories: Sequence[Story], options: dict[str, Any], save: Path | None = None
) -> tuple[dict[str, Figure], int]:
    """The figures, and the number of stories behind them."""
    folder = find_model(model).resolve()
    manifest = Manifest.read_writer(folder)
    if save and (save.exists() or not save.parent.is_dir()):
        raise UserError(f"--save takes a new file in a folder that exists, and {save} is not.")
    if options["graph"]:
        options = options | {"graph": find_model(options["graph"]).resolve()}
    Annotator().check()
    evaluator = _ChunkEvaluator(folder, tuple(options.items()))
    outcomes: list[Outcome] = []
    with progress(len(stories)) as show:
        for done, more in enumerate(_evaluated(evaluator, stories), start=1):
            outcomes += more
            count = min(done * CHUNK, len(stories))
            show(count, f"evaluated {count:,}/{len(stories):,}")
    needs = f"the model's kind of input ({manifest.input}) and a sentence to write"
    if not outcomes:
        raise UserError(f"None of the stories can be used: each needs {needs}.")
    if len(outcomes) < len(stories):
        warn(f"{len(stories) - len(outcomes):,} stories are left out. Each needs {needs}.")
    if cut := sum(outcome.is_cut for outcome in outcomes):
        warn(f"{cut:,} stories were cut at a sentence's end to fit the model's positions.")
    if save:
        written = (outcome.story for outcome in outcomes if outcome.story)
        write_text(save, "".join(story.model_dump_json() + "\n" for story in written))
    return figures(outcomes), len(outcomes)


@dataclass(frozen=True)
class _ChunkEvaluator:
    """Small enough to send with each chunk. A worker loads the model once."""

    folder: Path
    options: tuple[tuple[str, Any], ...]
    home: Home = field(default_factory=Home)

    def __call__(self, stories: Sequence[Story]) -> list[Outcome]:
        return _loaded(self)(stories)


@lru_cache(maxsize=1)
def _loaded(evaluator: _ChunkEvaluator) -> Any:
    folder, options = evaluator.home.fetch(evaluator.folder), dict(evaluator.options)
    options["graph"] = options["graph"] and evaluator.home.fetch(options["graph"])
    manifest = Manifest.read(folder)
    return EVALUATORS[manifest.kind](folder, manifest, options)


def _evaluated(evaluator: _ChunkEvaluator, stories: Sequence[Story]) -> Iterator[list[Outcome]]:
    """The first chunk is done here, so that a mistake shows before any cluster starts."""
    first, *rest = (stories[start : start + CHUNK] for start in range(0, len(stories), CHUNK))
    with ExitStack() as stack:
        stack.callback(_loaded.cache_clear)
        yield evaluator(first)
        if len(rest) <= 1:
            yield from map(evaluator, rest)
            return
        _loaded.cache_clear()
        log = stack.enter_context(tempfile.NamedTemporaryFile())
        stack.enter_context(connect(Path(log.name)))
        gpus = int(any(node.gpus for node in nodes() + launchable()))
        yield from map_on_cluster(replace(evaluator, home=Home.current()), rest, gpus)
