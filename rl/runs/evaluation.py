"""`evaluate`: a model's held-out stories, spread over the cluster in chunks."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from basics.batches import batches
from basics.errors import UserError
from basics.terminal import progress, warn
from basics.waiting import awaited
from cluster.capacity import launchable, nodes
from cluster.connection import connect
from cluster.home import Home
from cluster.mapping import map_on_cluster
from planners.critic.predictions import with_critic
from planners.evaluation import EVALUATORS, EvaluationOptions, Outcome, outcome_metrics
from planners.models.manifest import Manifest, find_model, find_writer
from planners.request import MAX_TEXT
from stories.annotation import Annotator
from stories.judge import Judge, JudgeSettings, asked_with
from stories.metrics.intervals import Figure, Metric, mean
from stories.metrics.measures import figures_of
from stories.outlining import main_events, with_outlines, without_made_outline
from stories.prompt import Row
from stories.story import Story, untitled

CHUNK = 32


def for_input(rows: list[Row], manifests: Sequence[Manifest], kind: str | None) -> list[Row]:
    """A model that takes any input gets openings, unless the stories or another model need more."""
    if not (stories := [row for row in rows if isinstance(row, Story)]):
        return [row.model_copy(update={"kind": kind} if kind else {}) for row in rows]
    is_prose = any(each.words for each in manifests)
    stories = (
        with_outlines(stories, main_events) if is_prose else [*map(without_made_outline, stories)]
    )
    are_chat = all(each.prompt_format == "chat" for each in manifests)
    takes = {"any" if each.prompt_format == "chat" else each.input for each in manifests}
    if kind is None:
        needs_prompts = "opening" not in takes and any(
            s.prompt or (s.outline and are_chat) for s in stories
        )
        kind = "prompt" if needs_prompts or takes - {"any", "opening"} else "opening"
    elif wrong := [own for own in takes - {"any"} if (own == "opening") != (kind == "opening")]:
        raise UserError(f"--input-kind {kind} does not suit a model that writes from {wrong[0]}s.")
    if kind != "opening":
        return [*stories]
    return [
        untitled(story).model_copy(update={"outline": None, "tells": None}) for story in stories
    ]


def outcomes_of(model: Path, stories: Sequence[Row], options: EvaluationOptions) -> list[Outcome]:
    folder = find_writer(model).resolve()
    manifest = Manifest.read_writer(folder)
    if options.graph:
        options = replace(options, graph=find_model(options.graph).resolve())
    Annotator().check()
    outcomes: list[Outcome] = []
    with progress(len(stories)) as show:
        for done, more in enumerate(_evaluated(_ChunkEvaluator(folder, options), stories), start=1):
            outcomes += more
            count = min(done * CHUNK, len(stories))
            show(count, f"evaluated {count:,}/{len(stories):,}")
    needs = (
        f"the model's kind of input ({manifest.input}), of at most {MAX_TEXT:,} characters and "
        "short enough for its positions, and a sentence to write"
    )
    if not outcomes:
        raise UserError(f"None of the stories can be used: each needs {needs}.")
    if len(outcomes) < len(stories):
        warn(f"{len(stories) - len(outcomes):,} stories are left out. Each needs {needs}.")
    if cut := sum(outcome.is_cut for outcome in outcomes):
        warn(f"{cut:,} stories were cut at a sentence's end to fit the model's positions.")
    return outcomes


def rated(
    outcomes: Sequence[Outcome], critic: str | None, limit: int | None, real: bool = True
) -> list[Outcome]:
    """The outcomes, with what `with_critic` adds to their written stories."""
    written = iter(with_critic([o.written for o in outcomes if o.written], critic, limit, real))
    return [replace(outcome, written=next(written, None)) for outcome in outcomes]


def figures_with_critic(
    outcomes: Sequence[Outcome], critic: str | None, limit: int | None, judge: JudgeSettings | None
) -> dict[str, Figure]:
    metrics = outcome_metrics(rated(outcomes, critic, limit))
    return figures_of(metrics | ({"judge_score": judged(Judge(judge), outcomes)} if judge else {}))


def judged(judge: Judge, outcomes: Sequence[Outcome]) -> Metric:
    """The judge's score from 1 to 10."""
    stories = [o.written.story for o in outcomes if o.written and o.written.story]
    scores = awaited(judge.scores([*map(asked_with, stories)], [story.text for story in stories]))
    if unread := scores.count(None):
        warn(f"The judge's score could not be read for {unread:,} stories.")
    return mean(score and 10 * score for score in scores)


@dataclass(frozen=True)
class _ChunkEvaluator:
    """Small enough to send with each chunk. A worker loads the model once."""

    folder: Path
    options: EvaluationOptions
    home: Home = field(default_factory=Home)

    def __call__(self, stories: Sequence[Row]) -> list[Outcome]:
        return _loaded(self)(stories)


@lru_cache(maxsize=1)
def _loaded(evaluator: _ChunkEvaluator) -> Any:
    folder, options = evaluator.home.fetch(evaluator.folder), evaluator.options
    options = replace(options, graph=options.graph and evaluator.home.fetch(options.graph))
    manifest = Manifest.read(folder)
    return EVALUATORS[manifest.kind](folder, manifest, options)


def _evaluated(evaluator: _ChunkEvaluator, stories: Sequence[Row]) -> Iterator[list[Outcome]]:
    """The first chunk is done here, so that a mistake shows before any cluster starts."""
    first, *rest = batches(stories, CHUNK)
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
