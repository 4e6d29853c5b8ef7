"""The one loss of every objective: real trajectories are imitated, and sampled ones reinforced."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from planners.draft import SKETCH, STORY
from planners.scoring import Scores
from planners.writer import Writer
from rl.algorithms.advantages import assign_credit
from rl.algorithms.losses import Loss, kl_penalty, policy_gradient_loss, transport_loss
from rl.config import Config
from rl.trainer.dropout import dropout
from rl.trainer.trajectory import POLICY, Example, Trajectory
from rl.transport import Transport

Counts = Mapping[str, float]


def loss(
    model: Writer, config: Config, eta: float, examples: Sequence[Example], counts: Counts
) -> Loss:
    """A micro-batch's share of the loss. `counts` are those of the global batch."""
    trajectories, terms = [each for example in examples for each in example], []
    if real := [each for each in trajectories if each.term != POLICY]:
        scores = _score(model, real)
        terms += [_imitation(*own, counts) for own in scores.values()]
        if len(scores) == 2:
            terms.append(
                _transport(model, config, eta, scores[SKETCH][1], scores[STORY][1], counts)
            )
    if sampled := [each for each in trajectories if each.term == POLICY]:
        with dropout(model, enabled=False):  # The sampler had none.
            terms += _reinforcement(model, config, _score(model, sampled), counts[POLICY])
    metrics = {name: values for term in terms for name, values in term.metrics.items()}
    return Loss(torch.stack([term.value for term in terms]).sum(), metrics)


def _score(
    model: Writer, trajectories: list[Trajectory]
) -> dict[str, tuple[list[Trajectory], Scores]]:
    parts = dict.fromkeys(each.part for each in trajectories)
    own = {part: [each for each in trajectories if each.part == part] for part in parts}
    scores = model.score({part: [each.output for each in own[part]] for part in parts})
    return {part: (own[part], scores[part]) for part in parts}


def _imitation(trajectories: list[Trajectory], scores: Scores, counts: Counts) -> Loss:
    """The cross-entropy of BPOT's eq. 2 to 4."""
    weights = torch.cat([each.advantages / counts[each.term] for each in trajectories])
    losses = scores.losses.detach().split([len(each.advantages) for each in trajectories])
    logged: dict[str, list[Tensor]] = {}
    for each, own in zip(trajectories, losses, strict=True):
        logged.setdefault(f"loss/{each.term}", []).append(
            own if each.reported is None else own[each.reported]
        )
    return Loss(
        scores.losses @ weights.to(scores.losses), {k: torch.cat(v) for k, v in logged.items()}
    )


def _transport(
    model: Writer, config: Config, eta: float, sketch: Scores, story: Scores, counts: Counts
) -> Loss:
    """η times eq. 9. For comparison, it also logs the paper's reward for the real sketches."""
    coupling = Transport.of(config).couple(sketch.embeddings(), story.embeddings(), story.mask)
    value, metrics = transport_loss(coupling.cost, coupling.plan, counts["examples"])
    if config.objective != "grpo":
        rewards = -story.sentence_losses(model.actions, config.sentence_loss)
        metrics["reward/mean"] = assign_credit(config.reward, rewards, coupling.plan, story.mask)[
            story.mask
        ]
    return Loss(eta * value, metrics | coupling.diagnostics())


def _reinforcement(
    model: Writer, config: Config, parts: dict[str, tuple[list[Trajectory], Scores]], count: float
) -> list[Loss]:
    columns, references = [], []
    for trajectories, scores in parts.values():
        actions = scores.sampled_actions(model.actions, trajectories[0].temperature)
        advantages = torch.cat([each.advantages for each in trajectories]).to(actions.log_probs)
        columns.append((*actions[:3], advantages[actions.chosen]))
        references += [each.reference for each in trajectories if each.reference is not None]
    log_probs, old, entropy, advantages = map(torch.cat, zip(*columns, strict=True))
    value, metrics = policy_gradient_loss(log_probs, old, advantages, count, config.max_ratio)
    terms = [Loss(value, metrics | {"policy/entropy": entropy})]
    if references:
        terms.append(kl_penalty(log_probs, torch.cat(references).to(log_probs), count, config.kl))
    return terms
