"""`compare`: two models or story files, measured on the same inputs."""

import operator
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from basics.errors import UserError, excerpt
from basics.seeds import derive
from basics.terminal import say, warn
from planners.critic.weights import CriticWeights
from planners.evaluation import EvaluationOptions, Outcome, outcome_metrics
from planners.models.manifest import Manifest, find_model
from rl.runs.evaluation import default_data, for_input, held_out, outcomes_of, rated
from stories.annotation import Annotator
from stories.metrics.comparison import Comparison, Pair, Told, differences
from stories.metrics.measures import Prediction
from stories.metrics.predictions import predictions_of
from stories.readers import read_texts
from stories.story import Story, heading, identity

NOT_PAIRED = ("ppl_by_batch", "critic_real")


@dataclass(frozen=True)
class ComparisonOptions:
    data: Path | None = None
    split: str = "test"
    limit: int | None = None
    columns: str | None = None
    input_kind: str | None = None
    flashback_share: float | None = None
    seeds: tuple[int, int] = (0, 0)
    critic: str | None = None


def compare_systems(a: Path, b: Path, options: ComparisonOptions) -> Comparison:
    weights = CriticWeights.read(options.critic)
    manifests = [Manifest.read_writer(find_model(path)) for path in (a, b) if not path.is_file()]
    takes = {manifest.input for manifest in manifests}
    if "opening" in takes and takes - {"opening", "any"}:
        warn("Only one model is given each story's opening, so it writes one sentence fewer.")
    openings = "opening" in (*takes, options.input_kind)
    files = {path: _written(path, options.limit, openings) for path in (a, b) if path.is_file()}
    inputs = _inputs((a, b), files, manifests, options)

    sides = []
    for path, seed in zip((a, b), options.seeds, strict=True):
        if path in files:
            sides.append(list(map(Outcome, inputs, files[path])))
        else:
            say(f"Writing with {path}.")
            sides.append(outcomes_of(path, inputs, EvaluationOptions(seed, decoding="generate")))
    common = set.intersection(*({outcome.real.id for outcome in side} for side in sides))
    if not common:
        raise UserError(f"None of the inputs suits both {a} and {b}.")
    shared = ([outcome for outcome in side if outcome.real.id in common] for side in sides)
    first, second = (rated(side, options.critic, len(side), real=False) for side in shared)

    # Perplexities can be compared only over the same tokens, of stories in their own order.
    tokens = ([each.loss and each.loss[1] for each in side] for side in (first, second))
    has_ppl = operator.eq(*tokens) and options.flashback_share is None
    left_out = NOT_PAIRED if has_ppl else (*NOT_PAIRED, "ppl")
    metrics = {k: metric for k, metric in outcome_metrics(first).items() if k not in left_out}
    return Comparison(
        a=str(a),
        b=str(b),
        count=len(common),
        metrics=differences(metrics, outcome_metrics(second)),
        real_critic=weights.real.value,
        pairs=list(filter(None, map(_pair, first, second))),
    )


def _written(path: Path, limit: int | None, openings: bool) -> list[Prediction]:
    texts = read_texts(path)[:limit]
    return predictions_of(texts, openings or not any(t.title or t.prompt for t in texts))


def _inputs(
    systems: tuple[Path, Path],
    files: dict[Path, list[Prediction]],
    manifests: Sequence[Manifest],
    options: ComparisonOptions,
) -> list[Story]:
    """The real stories whose inputs are written from. A story file brings its own inputs."""
    if not files:
        data = options.data or default_data(*systems)
        stories = held_out(data, options.split, options.limit, options.columns)
        stories = for_input(stories, manifests, options.input_kind)
        if (share := options.flashback_share) is not None:
            stories = [asking_for_flashbacks(story, share) for story in stories]
    elif options.data or options.flashback_share is not None:
        raise UserError(
            "A story file brings its own inputs; leave out --data and --flashback-share."
        )
    else:
        told = {path: [each.story for each in own if each.story] for path, own in files.items()}
        _check_alike(told)
        stories = next(iter(told.values()))
        if manifests:  # The model is asked for the order that the file's writer was asked for.
            pairs = zip(Annotator()(stories), next(iter(files.values())), strict=True)
            stories = [s.model_copy(update={"order": own.asked or s.order}) for s, own in pairs]
    return [story.model_copy(update={"id": str(n)}) for n, story in enumerate(stories)]


def _check_alike(told: dict[Path, list[Story]]) -> None:
    (a, first), *others = told.items()
    for b, second in others:
        if len(first) != len(second):
            raise UserError(
                f"{a} has {len(first):,} stories and {b} has {len(second):,}. "
                "Give one for each input, in the same order."
            )
        pairs = zip(map(_input_of, first), map(_input_of, second), strict=True)
        if unlike := [p for p in pairs if len({identity(t) for t in p}) > 1]:
            warn(
                f"{len(unlike):,} pairs of stories do not start alike, the first with "
                f"{excerpt(unlike[0][0])} and {excerpt(unlike[0][1])}. They are paired by position."
            )


def _input_of(story: Story) -> str:
    return heading(story) or story.sentences[0]


def asking_for_flashbacks(story: Story, share: float) -> Story:
    """The story as if it were told in order, or by this chance with one flashback."""
    chance, order = random.Random(derive(0, story.text)), ["before"] * (len(story.sentences) - 1)
    if order and chance.random() < share:
        order[chance.randrange(len(order))] = "after"
    return story.model_copy(update={"order": order})


def _pair(a: Outcome, b: Outcome) -> Pair | None:
    if not (a.written and a.written.story and b.written and b.written.story):
        return None
    return Pair(
        input=a.written.story.prompt or a.written.story.title,
        a=Told(sentences=a.written.story.sentences, critic=a.written.critic),
        b=Told(sentences=b.written.story.sentences, critic=b.written.critic),
    )
