"""What the learners send to a rollout worker, and what they get back. All of it is plain data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from planners.draft import Draft, Sample
from planners.sequences import padded
from rl.rewards.functions import Reward
from rl.transport import Coupling
from stories.prompt import Prompt


@dataclass(frozen=True)
class Group:
    """One prompt, and what each stage of a step has added to it."""

    draft: Draft
    size: int = 0
    """How many samples it needs."""
    generated: bool = False
    """Whether the real story is learned from the first sample's sketch, in place of its own."""
    samples: Sequence[Sample] = ()
    version: int = 0
    """How many updates the sampler's weights had received."""
    reference: Sequence[dict[str, Tensor]] = ()
    """For each sample and part, the reference's log-probability of every sampled action."""
    coupling: Coupling | None = None
    rewards: dict[str, Reward] = field(default_factory=dict)
    advantages: dict[str, Tensor] = field(default_factory=dict)
    """For each part that learns from the rewards: [sample, event or sentence]."""

    @property
    def prompt(self) -> Prompt:
        return self.draft.prompt

    @property
    def mask(self) -> Tensor:
        """[sample, sentence]: false for an opening, and for padding."""
        lengths = [len(s.story.sentences if s.story else s.plan.events) for s in self.samples]
        places = torch.arange(max(lengths))
        return (places >= self.prompt.first) & (places < torch.tensor(lengths)[:, None])

    @property
    def words(self) -> Tensor:
        """[sample, sentence]: the length of each, and 0 for padding."""
        told = [sample.story.sentences for sample in self.samples if sample.story]
        return padded(
            [[len(each.split()) or 1.0 for each in own] for own in told], torch.device("cpu")
        ).float()


@dataclass(frozen=True)
class Job:
    """Its items may be split among workers.

    `sample` fills in groups. Validation also uses `decode`, which turns parts with their decoder
    inputs into outputs, and `score`, which turns parts with their outputs into `Scored`.
    """

    stage: Literal["sample", "decode", "score"]
    items: Sequence[Any]
    rewarded: bool = False
    learned: bool = False
    """Whether the samples are for an update, so that the credit and the loss need more of them."""


class Scored(NamedTuple):
    losses: Tensor
    is_text: Tensor
    """These two have a value for each scored token."""
    embeddings: Tensor

    @property
    def text_loss(self) -> tuple[float, int]:
        return self.losses[self.is_text].sum().item(), int(self.is_text.sum())
