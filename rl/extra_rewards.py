"""Rewards that are added to the story model's, each with a weight."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from planners.bpot.model import Bpot
from planners.graphplan.writer import GraphPlan
from rl.config import Config
from rl.rollouts import Example, Rollout


@dataclass(frozen=True)
class ExtraReward:
    name: str
    weight: float
    function: Callable[[Example, Rollout], Sequence[float]]
    """A value for each event of the rollout's sketch; higher is better."""


def extra_rewards(config: Config, model: Bpot) -> list[ExtraReward]:
    if config.graph is None:
        return []
    knowledge = GraphPlan.open(config.graph).knowledge

    def graph(example: Example, rollout: Rollout) -> list[float]:
        text = model.input_of(example.story)
        return knowledge.judge(text, rollout.sketch, config.decay)[0]

    weights = {entry.name: entry.weight for entry in config.extra_rewards}
    return [ExtraReward("graph", weights.get("graph", 1.0), graph)]
