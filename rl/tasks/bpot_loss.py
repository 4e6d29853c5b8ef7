"""BPOT's loss: Algorithm 1 of the paper, under each of the three objectives.

Read literally, eq. 6 and 8 multiply the gold sketch's log-probability by a negative reward, which
unlearns it. `weighted` is what the published numbers come from; `policy_gradient` is eq. 6 with
sampled sketches. Every mean is over the global batch, so each part of it returns its own term.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from planners.bpot.model import Bpot
from planners.constraints import Rule
from planners.scoring import Scores, score
from rl import transport
from rl.algorithms import advantages as rewards
from rl.config import Config
from rl.rewards.functions import Reward, RewardBatch
from rl.tasks.bpot_rollouts import Example
from rl.trainer.activation_checkpointing import in_mode
from rl.trainer.task import Metrics, Sizes


@dataclass(frozen=True)
class Objective:
    model: Bpot
    config: Config
    own_rewards: Mapping[str, Reward] = field(default_factory=dict)

    def __call__(self, batch: Sequence[Example], sizes: Sizes) -> tuple[Tensor, Metrics]:
        """Algorithm 1, lines 3 to 11."""
        model, config = self.model, self.config
        stories = [example.story for example in batch]
        story = model.score_stories(stories, [example.training_sketch for example in batch])
        story_loss = story.losses.sum() / sizes["story_tokens"]
        if not model.plans:
            return story_loss, {"loss/story": story.losses}
        sketch = model.score_sketches(stories, [example.known for example in batch])
        match, token_losses = self.match(sketch, story), sketch.losses / sizes["sketch_tokens"]

        match config.objective:
            case "supervised":
                sketch_loss = token_losses.sum()
                metrics = {"reward/mean": -self.event_losses(sketch, story)[match.mask]}
            case "weighted":
                judged = story if config.generated_share == 1 else self.judge(batch)
                event_losses = self.event_losses(sketch, judged)
                weights = self.weights(event_losses, match.mask, sizes)
                sketch_loss = weights[sketch.cells] @ token_losses
                metrics = {"reward/mean": -event_losses[match.mask]}
            case "policy_gradient":
                policy_loss, metrics = self.policy_gradient(batch, sizes)
                sketch_loss = policy_loss + config.anchor * token_losses.sum()

        metrics |= {
            "loss/sketch": sketch.losses,
            "loss/story": story.losses,
            "loss/ot": match.loss,
            "ot/plan_entropy": match.entropy,
            "ot/diagonal": match.diagonal,
            "ot/cost_spread": match.cost_spread,
        }
        ot_loss = match.loss.sum() / sizes["stories"]
        return sketch_loss + story_loss + (config.eta or 0) * ot_loss, metrics

    def sizes(self, batch: Sequence[Example]) -> Sizes:
        model, first = self.model, self.model.markup.first
        told = [model.story_output(example.story, example.training_sketch) for example in batch]
        planned = [model.sketch_output(example.story, example.known) for example in batch]
        rules = [rule for e in batch for rollout in e.rollouts for rule in rollout.output.rules]
        sizes: Sizes = {
            "stories": len(batch),
            "story_tokens": sum(output.scored_from(first) for output in told),
            "sketch_tokens": sum(output.scored_from(0) for output in planned),
            "choices": len(rules) - rules.count(Rule.NO_CHOICE),
        }
        if (self.config.objective, self.config.reward) == ("weighted", "story"):
            judged = self.judge(batch)  # Its weights are scaled over the whole batch.
            mask = judged.counts > 0
            losses = rewards.masked_mean(self.sentence_losses(judged), mask)
            sizes |= {
                "event_loss": (losses * mask.sum(1)).sum().item(),
                "events": mask.sum().item(),
            }
        return sizes

    def match(self, sketch: Scores, story: Scores) -> transport.Match:
        """Eq. 7 and IPOT. An opening is not scored, which leaves out its row and its column."""
        config, mask = self.config, story.counts > 0
        cost = transport.rbf_cost(sketch.embeddings(), story.embeddings(), config.beta)
        plan = transport.solve(
            cost, mask, mask, config.solver, config.ot_step, config.ot_iterations
        )
        return transport.Match(cost, plan, mask)

    @torch.no_grad()
    def sentence_losses(self, story: Scores) -> Tensor:
        is_text = self.model.actions.is_text(story.tokens).float()
        sums = story.sums(story.losses * is_text)
        return (
            sums / story.sums(is_text).clamp(min=1) if self.config.sentence_loss == "mean" else sums
        )

    @torch.no_grad()
    def event_losses(self, sketch: Scores, story: Scores) -> Tensor:
        match, losses = self.match(sketch, story), self.sentence_losses(story)
        return rewards.event_losses(self.config.reward, losses, match.plan, match.mask)

    @torch.no_grad()
    def judge(self, batch: Sequence[Example]) -> Scores:
        """The story model's view of each gold story, given each of its generated sketches."""
        stories = [example.story for example in batch for _ in example.rollouts]
        sketches = [rollout.sketch for example in batch for rollout in example.rollouts]
        with in_mode(self.model, training=False):
            return self.model.score_stories(stories, sketches)

    def weights(self, event_losses: Tensor, mask: Tensor, sizes: Sizes) -> Tensor:
        """Event losses scaled to mean 1. An opening's event keeps weight 1."""
        scale = rewards.masked_mean(event_losses, mask)[:, None]
        if self.config.reward == "story":  # Within a story they would all be 1.
            scale = torch.full_like(scale, sizes["event_loss"] / sizes["events"])
        return (event_losses / scale).where(mask & (scale > 0), 1)

    def policy_gradient(self, batch: Sequence[Example], sizes: Sizes) -> tuple[Tensor, Metrics]:
        """The loss whose gradient is minus eq. 6."""
        model, config = self.model, self.config
        outputs = [rollout.output for example in batch for rollout in example.rollouts]
        judged = self.judge(batch)
        with in_mode(model, training=False):
            sampled = score(model.sketch_model, outputs, model.markup.first)
        event_rewards, metrics = self.event_rewards(batch, sampled, judged)

        rules = sampled.flat(lambda output: output.rules)
        chosen = rules != Rule.NO_CHOICE
        policy = model.actions.log_probs(sampled.logits[chosen], rules[chosen], config.temperature)
        log_probs = policy.gather(1, model.actions.taken(sampled.tokens[chosen])[:, None])[:, 0]
        ratio = (log_probs.detach() - sampled.flat(lambda output: output.log_probs)[chosen]).exp()
        advantages = rewards.advantages(event_rewards, config.samples, config.gamma)
        advantage = advantages[sampled.cells][chosen]
        losses = -ratio.clamp(max=config.max_ratio) * advantage * log_probs
        metrics |= {
            "loss/policy": losses,
            "policy/ratio": ratio,
            "policy/ratio_error": (ratio - 1).abs(),
            "policy/entropy": torch.special.entr(policy.detach().exp()).sum(1),
            "policy/advantage_size": advantage.abs(),
        }
        return losses.sum() / max(sizes["choices"], 1), metrics

    @torch.no_grad()
    def event_rewards(
        self, batch: Sequence[Example], sampled: Scores, judged: Scores
    ) -> tuple[Tensor, Metrics]:
        """Each sampled event's main reward, plus the added ones by their weights."""
        mask, own = judged.counts > 0, {}
        if self.own_rewards:
            shown = self.reward_batch(batch, self.match(sampled, judged), judged)
            own = {name: reward(shown).to(mask.device) for name, reward in self.own_rewards.items()}
        is_own = self.config.reward in own
        total = own[self.config.reward] if is_own else -self.event_losses(sampled, judged)
        metrics = {"reward/mean": total[mask]}
        for name, values in own.items():
            total = total + self.own_rewards[name].weight * values
            metrics[f"reward/{name}"] = values[mask]
        return total, metrics

    def reward_batch(
        self, batch: Sequence[Example], match: transport.Match, judged: Scores
    ) -> RewardBatch:
        gold = [example.story for example in batch for _ in example.rollouts]
        rollouts = [rollout for example in batch for rollout in example.rollouts]
        return RewardBatch(
            inputs=list(map(self.model.input_of, gold)),
            sketches=[rollout.sketch for rollout in rollouts],
            gold=gold,
            costs=match.cost.cpu(),
            plans=match.plan.cpu(),
            sentence_losses=self.sentence_losses(judged).cpu(),
            mask=match.mask.cpu(),
            written=[rollout.story for rollout in rollouts] if rollouts[0].sentences else None,
        )
