"""`compare`: two models or story files, measured on the same inputs."""

import operator
import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

from basics.errors import UserError, excerpt
from basics.seeds import derive
from basics.terminal import say, warn
from basics.waiting import awaited
from planners.critic.weights import CriticWeights
from planners.evaluation import EvaluationOptions, Outcome, outcome_metrics
from planners.models.manifest import Manifest, find_writer
from rl.runs.evaluation import for_input, judged, outcomes_of, rated
from rl.runs.held_out import Unseen, default_data, held_out
from stories.annotation import Annotator
from stories.judge import Judge, JudgeSettings, asked_with
from stories.metrics.comparison import Comparison, Pair, Told, differences
from stories.metrics.intervals import Metric, mean
from stories.metrics.measures import Prediction
from stories.metrics.predictions import predictions_of
from stories.prompt import Row
from stories.readers import read_texts
from stories.story import Story, heading, identity, untitled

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
    judge: JudgeSettings | None = None
    one_pass: bool = False


def compare_systems(a: Path, b: Path, options: ComparisonOptions) -> Comparison:
    weights = CriticWeights.read(options.critic)
    manifests = [Manifest.read_writer(find_writer(path)) for path in (a, b) if not path.is_file()]
    openings = "opening" in (*(manifest.input for manifest in manifests), options.input_kind)
    files = _in_step({path: _written(path, openings) for path in (a, b) if path.is_file()})
    unseen = Unseen.by(path for path in (a, b) if path not in files)
    for path, own in files.items():
        files[path] = list(islice((p for p in own if p.story and unseen(p.story)), options.limit))
        unseen.tell(kept=len(files[path]))
    inputs = _inputs((a, b), files, manifests, options, unseen)

    sides = []
    for path, seed in zip((a, b), options.seeds, strict=True):
        if path in files:
            sides.append(list(map(Outcome, inputs, files[path])))
        else:
            say(f"Writing with {path}.")
            how = EvaluationOptions(seed, decoding="generate", one_pass=options.one_pass)
            sides.append(outcomes_of(path, inputs, how))
    if openings:  # Sentence 1 is given to one of them, so it counts for neither.
        sides = [list(map(_after_opening, side)) for side in sides]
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
    others = outcome_metrics(second)
    if options.judge:
        metrics["judge"], others["judge"] = _judged(judge := Judge(options.judge), first, second)
        if any(each.real.outline for each in first):
            metrics["judge_score"], others["judge_score"] = (
                judged(judge, s) for s in (first, second)
            )
    return Comparison(
        a=str(a),
        b=str(b),
        count=len(common),
        metrics=differences(metrics, others),
        real_critic=weights.real.value,
        pairs=list(filter(None, map(_pair, first, second))),
        **unseen.facts(),
    )


def _judged(judge: Judge, a: Sequence[Outcome], b: Sequence[Outcome]) -> tuple[Metric, Metric]:
    """The share of the judge's votes, in per cent, that each side gets."""
    first, second = (
        [o.written.story for o in side if o.written and o.written.story] for side in (a, b)
    )
    if len(first) != len(second) or not first:
        raise UserError("--judge needs stories from both sides.")
    pairs = [(asked_with(one), one.text, two.text) for one, two in zip(first, second, strict=True)]
    votes = [vote for vote in awaited(judge.preferences(pairs)) if vote is not None]
    if len(votes) < len(pairs):
        warn(f"The judge's answer could not be read for {len(pairs) - len(votes):,} pairs.")
    return mean(100 - 100 * vote for vote in votes), mean(100 * vote for vote in votes)


def _written(path: Path, openings: bool) -> list[Prediction]:
    texts = read_texts(path)
    return predictions_of(
        texts, openings or not any(t.title or t.prompt or t.outline for t in texts)
    )


def _inputs(
    systems: tuple[Path, Path],
    files: dict[Path, list[Prediction]],
    manifests: Sequence[Manifest],
    options: ComparisonOptions,
    unseen: Unseen,
) -> list[Row]:
    """The prompts or real stories that are written from. A story file brings its own inputs."""
    stories: Sequence[Row]
    if not files:
        data = options.data or default_data(*systems)
        rows = held_out(data, options.split, options.limit, options.columns, unseen)
        stories = for_input(rows, manifests, options.input_kind)
        if (share := options.flashback_share) is not None:
            if not isinstance(rows[0], Story) or any(m.prompt_format == "chat" for m in manifests):
                raise UserError("--flashback-share needs real stories, and models that plan.")
            stories = [asking_for_flashbacks(s, share) for s in stories if isinstance(s, Story)]
    elif options.data or options.flashback_share is not None:
        raise UserError(
            "A story file brings its own inputs; leave out --data and --flashback-share."
        )
    else:
        stories = told = [each.story for each in next(iter(files.values())) if each.story]
        if manifests:  # The model is asked for the order that the file's writer was asked for.
            pairs = zip(Annotator()(told), next(iter(files.values())), strict=True)
            stories = [s.model_copy(update={"order": own.asked or s.order}) for s, own in pairs]
    return [story.model_copy(update={"id": str(n)}) for n, story in enumerate(stories)]


def _in_step(files: dict[Path, list[Prediction]]) -> dict[Path, list[Prediction]]:
    """The files with the second one's stories in the order of the first one's inputs."""
    if len(files) < 2:
        return files
    (a, first), (b, second) = files.items()
    if len(first) != len(second):
        raise UserError(
            f"{a} has {len(first):,} stories and {b} has {len(second):,}. Give one for each input."
        )
    stories = [[each.story for each in own if each.story] for own in (first, second)]
    key = next((key for key in (heading, asked_with) if all(map(key, chain(*stories)))), None)
    inputs = [[key(s) if key else s.sentences[0] for s in own] for own in stories]
    waiting = defaultdict(list)
    for text, prediction in zip(inputs[1], second, strict=True):
        waiting[identity(text)].append(prediction)
    if Counter(map(identity, inputs[0])) == Counter(map(identity, inputs[1])):
        return {a: first, b: [waiting[identity(text)].pop(0) for text in inputs[0]]}
    lacking = [text for text in inputs[0] if identity(text) not in waiting] or inputs[0]
    if key:
        raise UserError(f"{a} and {b} have different inputs, such as {excerpt(lacking[0])}.")
    say("The stories do not start alike, and not all name their input. They are paired in order.")
    return files


def _after_opening(outcome: Outcome) -> Outcome:
    told = outcome.written
    if not (told and told.story and told.real and heading(told.story)):
        return outcome
    text, reference = (" ".join(story.sentences[1:]) for story in (told.story, told.real))
    written = replace(told, text=text, reference=reference, story=untitled(told.story))
    return replace(outcome, written=written)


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
        a=Told(
            sentences=a.written.story.sentences,
            text=a.written.story.verbatim,
            critic=a.written.critic,
        ),
        b=Told(
            sentences=b.written.story.sentences,
            text=b.written.story.verbatim,
            critic=b.written.critic,
        ),
    )
