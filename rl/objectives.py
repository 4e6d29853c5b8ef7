"""BPOT's loss: Algorithm 1 of the paper, under each of the three objectives.

Read literally, eq. 6 and 8 multiply the gold sketch's log-probability by a negative reward, which
unlearns it. `weighted` is what the published numbers come from; `policy_gradient` is eq. 6 with
sampled sketches. Every mean is over the global batch, so each learner returns its part of it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from planners.bpot.model import Bpot
from planners.constraints import Rule
from planners.scoring import Scores, score
from planners.sequences import padded
from rl import rewards, transport
from rl.config import Config
from rl.extra_rewards import ExtraReward
from rl.group import Group
from rl.rollouts import Example

Metrics = dict[str, Tensor]


@dataclass(frozen=True)
class Objective:
    model: Bpot
    config: Config
    group: Group
    extras: Sequence[ExtraReward] = ()

    def __call__(self, batch: Sequence[Example]) -> tuple[Tensor, Metrics]:
        """Algorithm 1, lines 3 to 11."""
        model, config, mean = self.model, self.config, self.group.mean
        stories = [example.story for example in batch]
        sketch = model.score_sketches(stories, [example.known for example in batch])
        story = model.score_stories(stories, [example.training_sketch for example in batch])
        match = self.match(sketch, story)

        metrics: Metrics = {}
        match config.objective:
            case "supervised":
                event_losses = self.event_losses(sketch, story)
                sketch_loss = mean(sketch.losses)
            case "weighted":
                judged = story if config.generated_share == 1 else self.judge(batch)
                event_losses = self.event_losses(sketch, judged)
                sketch_loss = mean(
                    self.weights(event_losses, match.mask)[sketch.cells] * sketch.losses
                )
            case "policy_gradient":
                event_losses, policy_loss, metrics = self.policy_gradient(batch)
                sketch_loss = policy_loss + config.anchor * mean(sketch.losses)

        story_loss, ot_loss = mean(story.losses), mean(match.loss)
        taking_part = match.mask.repeat_interleave(len(event_losses) // len(batch), dim=0)
        metrics |= {
            "loss/sketch": mean(sketch.losses),
            "loss/story": story_loss,
            "loss/ot": ot_loss,
            "reward/mean": mean(-event_losses[taking_part]),
            "ot/plan_entropy": mean(match.entropy),
            "ot/diagonal": mean(match.diagonal),
            "ot/cost_spread": mean(match.cost_spread),
        }
        return sketch_loss + story_loss + (config.eta or 0) * ot_loss, metrics

    def match(self, sketch: Scores, story: Scores) -> transport.Match:
        """Eq. 7 and IPOT. An opening is not scored, which leaves out its row and its column."""
        config, mask = self.config, story.counts > 0
        cost = transport.rbf_cost(sketch.meanings(), story.meanings(), config.beta)
        plan = transport.solve(
            cost, mask, mask, config.solver, config.ot_step, config.ot_iterations
        )
        return transport.Match(cost, plan, mask)

    @torch.no_grad()
    def event_losses(self, sketch: Scores, story: Scores) -> Tensor:
        is_text = self.model.actions.is_text(story.tokens).float()
        sentence_losses = story.sums(story.losses * is_text)
        if self.config.sentence_loss == "mean":
            sentence_losses /= story.sums(is_text).clamp(min=1)
        match = self.match(sketch, story)
        return rewards.event_losses(self.config.reward, sentence_losses, match.plan, match.mask)

    @torch.no_grad()
    def judge(self, batch: Sequence[Example]) -> Scores:
        """The story model's view of each gold story, given each of its generated sketches."""
        stories = [example.story for example in batch for _ in example.rollouts]
        sketches = [rollout.sketch for example in batch for rollout in example.rollouts]
        with _without_dropout(self.model):
            return self.model.score_stories(stories, sketches)

    def weights(self, event_losses: Tensor, mask: Tensor) -> Tensor:
        """Event losses scaled to mean 1. An opening's event keeps weight 1."""
        if self.config.reward == "story":  # Within a story they would all be 1.
            scale = self.group.total(self.group.mean(event_losses[mask]))
        else:
            scale = rewards.masked_mean(event_losses, mask)[:, None]
        return (event_losses / scale).where(mask & (scale > 0), 1)

    def policy_gradient(self, batch: Sequence[Example]) -> tuple[Tensor, Tensor, Metrics]:
        """The samples' event losses, and the loss whose gradient is minus eq. 6."""
        model, config, mean = self.model, self.config, self.group.mean
        judged = self.judge(batch)
        outputs = [rollout.output for example in batch for rollout in example.rollouts]
        with _without_dropout(model):
            sampled = score(model.sketch_model, outputs, model.markup.first)
        event_losses = self.event_losses(sampled, judged)
        extra, metrics = self.extra_rewards(batch, judged.counts > 0)

        rules = sampled.flat(lambda output: output.rules)
        chosen = rules != Rule.NO_CHOICE
        policy = model.actions.log_probs(sampled.logits[chosen], rules[chosen], config.temperature)
        log_probs = policy.gather(1, model.actions.taken(sampled.tokens[chosen])[:, None])[:, 0]
        ratio = (log_probs.detach() - sampled.flat(lambda output: output.log_probs)[chosen]).exp()
        advantages = rewards.advantages(extra - event_losses, config.samples, config.gamma)
        advantage = advantages[sampled.cells][chosen]
        loss = -mean(ratio.clamp(max=config.max_ratio) * advantage * log_probs)
        metrics |= {
            "loss/policy": loss,
            "policy/ratio": mean(ratio),
            "policy/ratio_error": mean((ratio - 1).abs()),
            "policy/entropy": mean(torch.special.entr(policy.detach().exp()).sum(1)),
            "policy/advantage_size": mean(advantage.abs()),
        }
        return event_losses, loss, metrics

    def extra_rewards(self, batch: Sequence[Example], mask: Tensor) -> tuple[Tensor, Metrics]:
        """The weighted sum of the added rewards for each sampled event, and the mean of each."""
        total, metrics = torch.zeros(mask.shape, device=mask.device), {}
        for extra in self.extras:
            rows = [extra.function(example, r) for example in batch for r in example.rollouts]
            values = padded(rows, mask.device).where(mask, 0)
            total += extra.weight * values
            metrics[f"reward/{extra.name}"] = self.group.mean(values[mask])
        return total, metrics


@contextmanager
def _without_dropout(model: nn.Module) -> Iterator[None]:
    was_training = model.training
    model.eval()
    try:
        yield
    finally:
        model.train(was_training)
