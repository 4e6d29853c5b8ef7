"""BPOT under `objective=policy_gradient`: the paper's eq. 6, with sampled sketches."""

from collections.abc import Mapping, Sequence

from torch import Tensor

from planners.scoring import Scores, score
from rl.algorithms.advantages import assign_credit, leave_one_out_advantages
from rl.algorithms.losses import Loss, policy_gradient_loss
from rl.rewards.batch import RewardBatch
from rl.rewards.likelihood import sentence_losses
from rl.rewards.rewards import MAIN, Rewards
from rl.tasks.bpot.rollouts import Example
from rl.tasks.bpot.task import BpotTask
from rl.trainer.batch import Sequences, TrainBatch
from rl.trainer.dropout import dropout
from rl.trainer.learner_group import LearnerGroup


class PolicyGradientTask(BpotTask):
    def is_rewarded(self, step: int) -> bool:
        return self.is_past_warmup(step)

    def samples(self, step: int) -> int:
        return self.config.samples if self.is_rewarded(step) else 0

    def rewards(self, examples: Sequence[Example]) -> Rewards:
        """Score each real story given each sampled sketch, and credit the sketch's events."""
        model, config = self.model, self.config
        gold = [example.story for example in examples for _ in example.rollouts]
        rollouts = [rollout for example in examples for rollout in example.rollouts]
        sketches = [rollout.sketch for rollout in rollouts]
        story = model.score_stories(gold, sketches)
        losses = sentence_losses(story, model.actions, config.sentence_loss)
        plan, rewards, scored = None, {}, {}
        if config.reward == "ot" or self.reward_functions:
            outputs = [rollout.output for rollout in rollouts]
            events = score(model.sketch_model, outputs, logits=False)
            coupling = self.transport.couple(events.embeddings(), story.embeddings(), story.mask)
            plan = coupling.plan
            batch = RewardBatch(
                inputs=[model.input_of(each).text for each in gold],
                sketches=sketches,
                gold=gold,
                costs=coupling.cost.cpu(),
                plans=plan.cpu(),
                sentence_losses=losses.cpu(),
                mask=story.mask.cpu(),
                written=[rollout.story for rollout in rollouts] if rollouts[0].sentences else None,
                group_size=config.samples,
            )
            for name, function in self.reward_functions.items():
                by_event, of_story, own = function(batch)
                scored[name] = own.to(plan.device)
                rewards[name] = (by_event + of_story[:, None] * batch.mask).to(plan.device)
        if (main := rewards.get(config.reward)) is None:
            main = assign_credit(config.reward, -losses, plan, story.mask)
        return Rewards({MAIN: main, **rewards}, story.mask, scored=scored)

    def advantages(self, rewards: Rewards, learners: LearnerGroup) -> Tensor:
        weights = {name: function.weight for name, function in self.reward_functions.items()}
        total = rewards.weighted({MAIN: 1, **weights})
        return leave_one_out_advantages(total, self.config.samples, self.config.gamma)

    def train_batch(
        self, step: int, examples: list[Example], advantages: Tensor | None
    ) -> TrainBatch:
        batch = super().train_batch(step, examples, advantages=None)
        if advantages is not None:
            outputs = [rollout.output for example in examples for rollout in example.rollouts]
            batch.sequences["policy"] = Sequences(outputs, advantages, sampled=True)
        return batch

    def sketch_loss(self, gold: Scores, batch: TrainBatch, counts: Mapping[str, float]) -> Loss:
        """The policy gradient, with the supervised loss as an anchor."""
        model, config = self.model, self.config
        supervised = super().sketch_loss(gold, batch, counts)
        if (policy := batch.sequences.get("policy")) is None:
            return supervised
        assert policy.advantages is not None
        with dropout(model, enabled=False):  # The sampler had none.
            scores = score(model.sketch_model, policy.outputs)
        actions = scores.sampled_actions(model.actions, config.temperature)
        value, metrics = policy_gradient_loss(
            actions.log_probs,
            actions.old_log_probs,
            policy.advantages[actions.cells],
            counts["policy"],
            config.max_ratio,
        )
        metrics["policy/entropy"] = actions.entropy
        return Loss(value + config.anchor * supervised.value, metrics)
