"""GRPO's stages (Shao et al. 2024), without the two normalisations that Dr. GRPO removes.

The task wraps a supervised one, which supplies the examples, the warm-up and the anchor loss.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from basics.errors import UserError
from basics.seeds import derive
from planners.bpot.pipeline import TEMPERATURE
from planners.models.manifest import Manifest
from rl.algorithms.advantages import assign_credit, group_advantages
from rl.algorithms.losses import Loss, kl_penalty, policy_gradient_loss
from rl.config import DEFAULT_REWARDS, Config
from rl.effects import Start
from rl.rewards.functions import OF_EVENTS, reward_weights
from rl.rewards.rewards import MAIN, Rewards
from rl.rollout.engine import RolloutRequest
from rl.tasks.bpot.task import BpotTask
from rl.tasks.graphplan import WriterTask
from rl.tasks.grpo import diagnostics
from rl.tasks.grpo.policies import SKETCH, STORY, BpotPolicy, Policy, WriterPolicy
from rl.tasks.grpo.rollouts import Group, GroupSampler
from rl.trainer.batch import Sequences, TrainBatch
from rl.trainer.dropout import dropout
from rl.trainer.learner_group import LearnerGroup
from rl.trainer.task import Fetch, Generate, Task
from rl.trainer.validation import Validation
from stories.corpus import Corpus

PARTS = (SKETCH, STORY)
VALID_SAMPLES = 2
"""The smallest group in which `diversity` means something."""


@dataclass
class GrpoTask(Task):
    """For BPOT. `WriterGrpoTask` does the same for GraphPlan's writer."""

    supervised: Any
    wraps: ClassVar[type[Task]] = BpotTask
    policy: ClassVar[Policy] = BpotPolicy()
    restarts_after_warmup = True

    def __post_init__(self) -> None:
        self.model, self.config = self.supervised.model, self.supervised.config
        self.valid = self.supervised.valid

    @classmethod
    def check(cls, config: Config) -> Config:
        useless = cls._useless_rewards(config)
        config = config.where_unset(rewards=[r for r in DEFAULT_REWARDS if r.name not in useless])
        config = config.where_unset(micro_batch_tokens="auto")  # Groups make a batch very large.
        if wrong := [name for name in reward_weights(config) if name in useless]:
            raise UserError(f"The {wrong[0]} reward needs a BPOT model that plans sketches.")
        if not reward_weights(config):
            raise UserError("objective=grpo needs at least one of `rewards`, such as critic.")
        return cls.wraps.check(config)

    @classmethod
    def start(cls, config: Config) -> tuple[Start, str]:
        return cls.wraps.start(config)

    @classmethod
    def _useless_rewards(cls, config: Config) -> tuple[str, ...]:
        unordered = () if config.plan == "sketch" else ("order",)
        return (*unordered, "faithful", *OF_EVENTS) if config.plan == "none" else unordered

    @classmethod
    def prepare(cls, config: Config, corpus: Corpus, run: Path) -> tuple[Config, Manifest]:
        return cls.wraps.prepare(config, corpus, run)

    @classmethod
    def build_model(cls, config: Config, manifest: Manifest) -> nn.Module:
        return cls.wraps.build_model(config, manifest)

    @classmethod
    def build(cls, config: Config, manifest: Manifest, corpus: Corpus, fetch: Fetch) -> Self:
        return cls(cls.wraps.build(config, manifest, corpus, fetch))

    def is_rewarded(self, step: int) -> bool:
        return step > (self.config.warmup or 0)

    def examples(self, step: int) -> list[Any]:
        config, examples = self.config, self.supervised.examples(step)
        if not self.is_rewarded(step):
            return examples
        heat = config.temperature, config.story_temperature or config.temperature
        return self._groups(examples, derive(config.seed, "group", step), *heat)

    def rollout_request(self, step: int, examples: list[Any]) -> RolloutRequest | None:
        if not self.is_rewarded(step):
            return self.supervised.rollout_request(step, examples)
        sampler = GroupSampler(self.policy, self.config, self.config.samples)
        return RolloutRequest(sampler, examples, self._networks, rewarded=True, anchored=True)

    def rewards(self, examples: Sequence[Group]) -> Rewards:
        """The actors have computed them already."""
        return diagnostics.rewards_of(examples).to(next(self.model.parameters()).device)

    def advantages(self, rewards: Rewards, learners: LearnerGroup) -> Tensor:
        """[rollout, part, position]. Transport carries the sentences' rewards back to events."""
        config, weights = self.config, reward_weights(self.config)
        of_events = rewards.weighted({k: v for k, v in weights.items() if k in OF_EVENTS})
        of_sentences = rewards.by_name[MAIN] - of_events
        if coupling := rewards.coupling:
            of_events += assign_credit(config.credit, of_sentences, coupling.plan, rewards.mask)
        by_part = [
            group_advantages(own, config.samples, config.gamma, rewards.of_story[MAIN])
            for own in (of_events, of_sentences)
        ]
        return torch.stack(by_part, dim=1)

    def train_batch(self, step: int, examples: list[Any], advantages: Tensor | None) -> TrainBatch:
        if advantages is None:
            return self.supervised.train_batch(step, examples, None)
        real = self.supervised.train_batch(step, [group.example for group in examples], None)
        sampled = {
            f"sampled {part}": Sequences(
                [output for group in examples for output in group.outputs()[part]],
                advantages[:, PARTS.index(part)],
                sampled=True,
            )
            for part in examples[0].outputs()
        }
        return TrainBatch(examples, real.sequences | sampled)

    def loss(self, step: int, batch: TrainBatch, counts: Mapping[str, float]) -> Loss:
        """The policy gradient, the KL penalty, and a little of the supervised loss as an anchor."""
        config = self.config
        if not self.is_rewarded(step):
            return self._supervised_loss(step, batch, counts, weight=1)
        log_probs, old, reference, advantages, entropy = self._sampled_actions(batch)
        actions = sum(counts.get(f"sampled {part}", 0) for part in PARTS)
        losses = [
            policy_gradient_loss(log_probs, old, advantages, actions, config.max_ratio),
            kl_penalty(log_probs, reference, actions, config.kl),
        ]
        if config.anchor or config.eta:
            losses.append(self._supervised_loss(step, batch, counts, config.anchor))
        metrics = {name: values for loss in losses for name, values in loss.metrics.items()}
        total = torch.stack([loss.value for loss in losses]).sum()
        return Loss(total, metrics | {"policy/entropy": entropy})

    def data_metrics(self, step: int, examples: list[Any]) -> dict[str, float]:
        if not self.is_rewarded(step):
            return self.supervised.data_metrics(step, examples)
        real = self.supervised.data_metrics(step, [group.example for group in examples])
        return real | diagnostics.rollout_metrics(step, examples)

    def rollout_records(self, examples: list[Group], advantages: Tensor) -> list[dict[str, Any]]:
        return diagnostics.records(examples[0], advantages[:, PARTS.index(STORY)])

    def validate(self, generate: Generate, quick: bool) -> Validation:
        """Write as `generate` does, and with the same seeds every time and in every run."""
        if quick:
            return self.supervised.validate(generate, quick)
        plans = getattr(self.model, "plans", False)
        heat = TEMPERATURE, 0.0 if plans else TEMPERATURE
        groups = self._groups(self.supervised.validation_examples(), 0, *heat, vary_verbs=True)
        sampler = GroupSampler(self.policy, self.config, VALID_SAMPLES, for_training=False)
        request = RolloutRequest(sampler, groups, self._networks, rewarded=True)
        return diagnostics.validation(generate(request))

    def save(self, folder: Path, metrics: dict[str, float]) -> None:
        self.supervised.save(folder, metrics)

    @property
    def _networks(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.model.named_children())

    def _groups(
        self, examples: Sequence[Any], seed: int, planning: float, writing: float, **options: Any
    ) -> list[Group]:
        groups = []
        for number, example in enumerate(examples):
            prompt = self.policy.prompt(self.model, example)
            options |= {"temperature": planning, "story_temperature": writing}
            request = prompt.request.replace(seed=derive(seed, number), **options)
            groups.append(Group(example, prompt._replace(request=request)))
        return groups

    def _sampled_actions(self, batch: TrainBatch) -> list[Tensor]:
        """Five values for each action: three policies' log-probabilities, advantage and entropy."""
        groups, columns = batch.examples, []
        sampled = {part: batch.sequences[f"sampled {part}"] for part in groups[0].outputs()}
        with dropout(self.model, enabled=False):  # The sampler had none.
            scores = self.policy.score(self.model, {k: v.outputs for k, v in sampled.items()})
        for part, own in scores.items():
            actions = own.sampled_actions(self.model.actions, groups[0].temperature(part))
            reference = torch.cat([group.reference[part] for group in groups]).to(own.logits.device)
            advantages = sampled[part].advantages
            assert advantages is not None
            log_probs = actions.log_probs, actions.old_log_probs, reference
            columns.append((*log_probs, advantages[actions.cells], actions.entropy))
        return list(map(torch.cat, zip(*columns, strict=True)))

    def _supervised_loss(
        self, step: int, batch: TrainBatch, counts: Mapping[str, float], weight: float
    ) -> Loss:
        value, metrics = self.supervised.loss(step, batch, counts, weight)
        return Loss(value, {k: v for k, v in metrics.items() if k.startswith("loss/")})


class WriterGrpoTask(GrpoTask):
    wraps, policy = WriterTask, WriterPolicy()

    @classmethod
    def _useless_rewards(cls, config: Config) -> tuple[str, ...]:
        return "order", *OF_EVENTS
