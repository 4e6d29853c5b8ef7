"""What an actor does under GRPO: sample groups of stories, and give them their rewards.

It also runs the reference policy, whose one pass gives both the log-probabilities for the KL
penalty and the states for the transport plan. The learner then needs only the pass that it learns
from.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from basics.seeds import derive
from rl.config import Config
from rl.rewards.batch import RewardBatch
from rl.rewards.functions import RewardFunction
from rl.rewards.rewards import MAIN, Rewards, pad
from rl.tasks.grpo.policies import SKETCH, STORY, Policy, Prompt, Sample
from rl.transport import Coupling, Transport


@dataclass(frozen=True)
class Group:
    """A supervised example, and then also the samples that were written from its input."""

    example: Any
    prompt: Prompt
    samples: list[Sample] = field(default_factory=list)
    rewards: Rewards | None = None
    reference: dict[str, Tensor] = field(default_factory=dict)
    """For each part, the reference policy's log-probability of every sampled action."""
    version: int = 0

    def outputs(self) -> dict[str, list[Any]]:
        return {part: [s.outputs[part] for s in self.samples] for part in self.samples[0].outputs}

    def mask(self) -> Tensor:
        is_written = torch.arange(len(self.prompt.gold.sentences)) >= self.prompt.first
        return is_written.repeat(len(self.samples), 1)

    def temperature(self, part: str) -> float:
        request = self.prompt.request
        return (request.temperature if part == SKETCH else request.story_temperature) or 1.0


class _ReferencePass(NamedTuple):
    log_probs: dict[str, Tensor]
    coupling: Coupling


@dataclass(frozen=True)
class GroupSampler:
    policy: Policy
    config: Config
    size: int
    for_training: bool = True

    @torch.no_grad()
    def __call__(
        self,
        model: Any,
        version: int,
        groups: Sequence[Group],
        rewards: Mapping[str, RewardFunction],
        reference: Any,
    ) -> list[Group]:
        size, reference = self.size, reference or model
        asked = [group.prompt.request for group in groups]
        requests = [each.replace(seed=derive(each.seed, k)) for each in asked for k in range(size)]
        samples = self.policy.sample(model, requests)
        groups = [
            replace(group, samples=samples[n * size : (n + 1) * size], version=version)
            for n, group in enumerate(groups)
        ]

        @cache
        def passes() -> list[_ReferencePass]:
            return [self._reference_pass(reference, group) for group in groups]

        batch = self._batch(groups, reference, passes)
        found = {name: function(batch) for name, function in rewards.items()}
        for n, group in enumerate(groups):
            rows, mask = slice(n * size, (n + 1) * size), group.mask()
            by_name = {
                name: each.by_position[rows, : mask.shape[1]] for name, each in found.items()
            }
            of_story = {name: each.of_story[rows] for name, each in found.items()}
            for values in (by_name, of_story):
                weighted = [rewards[name].weight * value for name, value in values.items()]
                values[MAIN] = torch.stack(weighted).sum(0)
            log_probs, coupling = passes()[n] if self.for_training else ({}, None)
            scored = {name: each.scored[rows] for name, each in found.items()}
            own = Rewards(
                by_name, mask, of_story, coupling if SKETCH in log_probs else None, scored
            )
            groups[n] = replace(group, rewards=own, reference=log_probs)
        return groups

    def _batch(self, groups: Sequence[Group], reference: Any, passes: Any) -> RewardBatch:
        def gold_losses(group: Group) -> Tensor:
            how = self.config.sentence_loss
            return self.policy.gold_losses(reference, group.prompt.gold, group.samples, how).cpu()

        return RewardBatch(
            inputs=[group.prompt.request.text for group in groups for _ in group.samples],
            sketches=[sample.sketch for group in groups for sample in group.samples],
            gold=[group.prompt.gold for group in groups for _ in group.samples],
            costs=lambda: pad([each.coupling.cost for each in passes()]),
            plans=lambda: pad([each.coupling.plan for each in passes()]),
            sentence_losses=lambda: pad(list(map(gold_losses, groups))),
            mask=pad([group.mask() for group in groups]),
            written=[sample.story for group in groups for sample in group.samples],
            group_size=self.size,
        )

    def _reference_pass(self, reference: Any, group: Group) -> _ReferencePass:
        scores = self.policy.score(reference, group.outputs())
        log_probs = {
            part: own.sampled_actions(reference.actions, group.temperature(part)).log_probs.cpu()
            for part, own in scores.items()
        }
        story = scores[STORY]
        events = scores.get(SKETCH, story).embeddings()
        found = Transport.of(self.config).couple(events, story.embeddings(), story.mask)
        return _ReferencePass(log_probs, Coupling(found.cost.cpu(), found.plan.cpu(), group.mask()))
