"""Credit: from what each reward gave a group, to an advantage for each event and sentence."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from planners.draft import SKETCH, STORY
from rl.algorithms.advantages import (
    above_mean,
    assign_credit,
    event_shares,
    group_advantages,
    leave_one_out_advantages,
    loss_weights,
    neutral_where_missing,
)
from rl.config import OF_EVENTS, Config
from rl.rollout.group import Group


def with_credit(groups: Sequence[Group], config: Config) -> list[Group]:
    if not groups[0].rewards:
        return list(groups)
    if config.objective == "weighted":
        found = _weighted(groups, config)
    elif config.objective == "policy_gradient":
        found = [_policy_gradient(group, config) for group in groups]
    else:
        found = [(_prose if config.format == "chat" else _grpo)(group, config) for group in groups]
    return [replace(group, advantages=own) for group, own in zip(groups, found, strict=True)]


def _prose(group: Group, config: Config) -> dict[str, Tensor]:
    """The samples of a group share their outline's events, but none of their sentences.

    So each event has a baseline of its own, and the plan carries its advantage to the sentences
    that told it. If the model planned the events, the plan carries the sentences' advantages back.
    """
    coupling, is_planned = group.coupling, SKETCH in group.samples[0].outputs
    of_sentences, of_story = torch.zeros(group.mask.shape), torch.zeros(group.size, 1)
    of_events, of_outline = torch.zeros(2, *(coupling or group).mask.shape)
    for entry in config.reward_entries:
        values, whole = group.rewards[entry.key]
        of_story += entry.weight * above_mean(whole)[:, None]
        if not config.is_by_event(entry):
            of_sentences += entry.weight * above_mean(values)
        else:
            total = of_outline if entry.name in OF_EVENTS else of_events
            total += entry.weight * above_mean(values, by_place=not is_planned)
    if not coupling:
        return {STORY: of_sentences + of_story}
    shares = event_shares(config.reward, coupling.plan, coupling.mask, group.words)
    of_sentences += (of_events[:, None] @ shares)[:, 0]
    of_outline += assign_credit("ot", of_sentences, shares, coupling.mask)
    return {STORY: of_sentences + of_story} | (
        {SKETCH: of_outline + of_story} if is_planned else {}
    )


def _grpo(group: Group, config: Config) -> dict[str, Tensor]:
    """GRPO (Shao et al. 2024). Transport carries the sentences' rewards back to the events."""
    of_events, of_sentences, of_story = _totals(group, config)
    advantages = {STORY: group_advantages(of_sentences, config.gamma, of_story)}
    if group.coupling:
        of_events += assign_credit(config.reward, of_sentences, group.coupling.plan, group.mask)
        advantages[SKETCH] = group_advantages(of_events, config.gamma, of_story)
    return advantages


def _policy_gradient(group: Group, config: Config) -> dict[str, Tensor]:
    """BPOT's eq. 6, in which only the planner learns from the rewards."""
    of_events, of_sentences, of_story = _totals(group, config)
    rewards = of_events + of_sentences + of_story[:, None] * group.mask
    return {SKETCH: leave_one_out_advantages(rewards, config.gamma)}


def _weighted(groups: Sequence[Group], config: Config) -> list[dict[str, Tensor]]:
    """The authors' code weighs each real event by the loss of its generated counterpart.

    Read literally, eq. 6 and 8 multiply the real sketch's log-probability by a negative reward,
    which unlearns that sketch.
    """
    losses, mean = [-_totals(group, config)[0] for group in groups], None
    if config.reward == "story":  # Scaled within a story, its weights would all be 1.
        mean = torch.cat([own[g.mask] for own, g in zip(losses, groups, strict=True)]).mean()
    return [
        {SKETCH: loss_weights(own, g.mask, mean)} for own, g in zip(losses, groups, strict=True)
    ]


def _totals(group: Group, config: Config) -> tuple[Tensor, Tensor, Tensor]:
    """The weighted sums of the rewards of events, of sentences and of whole stories."""
    of_events, of_sentences = torch.zeros(2, *group.mask.shape)
    of_story = torch.zeros(group.size)
    for entry in config.reward_entries:
        by_position, whole = map(neutral_where_missing, group.rewards[entry.key])
        (of_events if entry.name in OF_EVENTS else of_sentences).add_(entry.weight * by_position)
        of_story += entry.weight * whole
    return of_events, of_sentences, of_story
