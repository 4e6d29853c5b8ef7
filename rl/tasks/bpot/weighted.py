"""BPOT under `objective=weighted`, from which the paper's published numbers come.

Read literally, eq. 6 and 8 multiply the real sketch's log-probability by a negative reward, which
unlearns that sketch. The authors' code weighs each real event by its loss instead, so the events
whose generated counterparts explain the story worst are learned the most.
"""

from collections.abc import Sequence

from torch import Tensor

from planners.scoring import score
from rl.algorithms.advantages import assign_credit, loss_weights
from rl.rewards.likelihood import sentence_losses
from rl.rewards.rewards import MAIN, Rewards
from rl.tasks.bpot.rollouts import Example
from rl.tasks.bpot.task import BpotTask
from rl.trainer.learner_group import LearnerGroup


class WeightedTask(BpotTask):
    def is_rewarded(self, step: int) -> bool:
        return self.is_past_warmup(step)

    def samples(self, step: int) -> int:
        return int(self.is_rewarded(step))

    def rewards(self, examples: Sequence[Example]) -> Rewards:
        """Score each real story given its generated sketch, and credit the real sketch's events."""
        model, config, plan = self.model, self.config, None
        generated = [example.rollouts[0].sketch for example in examples]
        story = model.score_stories([example.story for example in examples], generated)
        if config.reward == "ot":
            gold = [model.sketch_output(example.story, example.known) for example in examples]
            events = score(model.sketch_model, gold, logits=False).embeddings()
            plan = self.transport.couple(events, story.embeddings(), story.mask).plan
        rewards = -sentence_losses(story, model.actions, config.sentence_loss)
        return Rewards({MAIN: assign_credit(config.reward, rewards, plan, story.mask)}, story.mask)

    def advantages(self, rewards: Rewards, learners: LearnerGroup) -> Tensor:
        losses, mean = -rewards.by_name[MAIN], None
        if self.config.reward == "story":  # Scaled within a story, its weights would all be 1.
            mean = learners.sum(losses.sum()) / learners.sum(rewards.mask.sum())
        return loss_weights(losses, rewards.mask, mean)
