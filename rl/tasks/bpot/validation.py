"""BPOT's validation. The rollout engine predicts each story, and the learner sums up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from planners.bpot.model import Bpot
from planners.scoring import score
from rl.config import Config
from rl.tasks.bpot.rollouts import Example, roll_out
from rl.trainer.validation import SAMPLES_KEPT, Validation
from rl.transport import Transport
from stories.metrics.text import verbs_used


@dataclass(frozen=True)
class ValidationStory:
    loss: tuple[float, int]
    """The summed loss of the real story given the generated sketch, and its number of tokens."""
    verbs: list[str]
    sentences: list[str]
    """The planned verbs and the written sentences leave out those of an opening."""
    sample: dict[str, Any]


@torch.no_grad()
def predict(
    model: Bpot, version: int, examples: Sequence[Example], transport: Transport, write: bool
) -> list[ValidationStory]:
    """Decode greedily, and score each real story given its generated sketch."""
    predictions: list[ValidationStory] = []
    for example in roll_out(model, version, examples, write=write):
        [rollout] = example.rollouts
        story, first = model.score_stories([example.story], [rollout.sketch]), rollout.first
        sample = {"input": model.input_of(example.story).text, "sentences": rollout.sentences}
        sample |= rollout.sketch.model_dump() | {"gold": example.story.sentences}
        if write and model.plans and len(predictions) < SAMPLES_KEPT:
            events = score(model.sketch_model, [rollout.output], logits=False).embeddings()
            [plan] = transport.couple(events, story.embeddings(), story.mask).plan
            sample["transport"] = plan[first:, first:].double().round(decimals=4).tolist()
        verbs = [event.verb for event in rollout.sketch.events[first:] if event]
        sentences = (rollout.sentences or [])[first:]
        predictions.append(
            ValidationStory(story.text_loss(model.actions), verbs, sentences, sample)
        )
    return predictions


def summarise(predictions: list[ValidationStory], config: Config, quick: bool) -> Validation:
    losses, samples = [p.loss for p in predictions], [p.sample for p in predictions]
    if quick or config.plan == "none":
        return Validation.of(losses, samples=samples)

    def used(plans: list[ValidationStory]) -> list[bool]:
        pairs = zip(plans, predictions, strict=True)
        return [use for plan, story in pairs for use in verbs_used(plan.verbs, story.sentences)]

    by_chance = used(predictions[1:] + predictions[:1])
    return Validation.of(losses, used(predictions), by_chance, samples, config.best_by)
