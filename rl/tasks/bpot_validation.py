"""What BPOT makes of validation stories, worked out by the actors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from planners.bpot.model import Bpot
from planners.scoring import Scores, score
from rl.config import Config
from rl.tasks.bpot_loss import Objective
from rl.tasks.bpot_rollouts import Example, roll_out
from rl.trainer.task import SAMPLES_KEPT, Validation
from stories.metrics.text import verbs_used


@dataclass(frozen=True)
class Trial:
    loss: tuple[float, int]
    """Of the gold story given the generated sketch, summed, and its tokens."""
    verbs: list[str]
    sentences: list[str]
    """Both without an opening's."""
    sample: dict[str, Any]


@torch.no_grad()
def try_out(
    model: Bpot, version: int, examples: Sequence[Example], config: Config, write: bool
) -> list[Trial]:
    """Decode greedily, and score each gold story given its generated sketch."""
    trials: list[Trial] = []
    first = model.markup.first
    for example in roll_out(model, version, examples, write=write):
        [rollout] = example.rollouts
        judged = model.score_stories([example.story], [rollout.sketch])
        sample: dict[str, Any] = {
            "input": model.input_of(example.story),
            "sentences": rollout.sentences,
        }
        sample |= rollout.sketch.model_dump() | {"gold": example.story.sentences}
        if write and model.plans and len(trials) < SAMPLES_KEPT:
            planned = score(model.sketch_model, [rollout.output], first)
            sample["transport"] = _transport(Objective(model, config), planned, judged)
        verbs = [event.verb for event in rollout.sketch.events[first:] if event]
        sentences = (rollout.sentences or [])[first:]
        trials.append(Trial(judged.text_loss(model.actions), verbs, sentences, sample))
    return trials


def summarise(trials: list[Trial], config: Config, quick: bool) -> Validation:
    losses, samples = [trial.loss for trial in trials], [trial.sample for trial in trials]
    if quick or config.plan == "none":
        return Validation.of(losses, samples=samples)

    def used(planned: list[Trial]) -> list[bool]:
        pairs = zip(planned, trials, strict=True)
        return [use for plan, story in pairs for use in verbs_used(plan.verbs, story.sentences)]

    return Validation.of(
        losses, used(trials), used(trials[1:] + trials[:1]), samples, config.best_by
    )


def _transport(objective: Objective, sketch: Scores, story: Scores) -> list[list[float]]:
    first = objective.model.markup.first
    return (
        objective.match(sketch, story).plan[0, first:, first:].double().round(decimals=4).tolist()
    )
