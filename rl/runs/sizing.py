"""The defaults of a run on GPUs, which need a larger batch than a CPU does."""

from collections.abc import Container

from rl.config import Config

SEQUENCES_A_GPU = 64
LEAST_STEPS = 32
"""In an epoch. A small corpus needs its updates more than the GPUs need work."""


def sized_for_gpus(config: Config, learners: int, stories: int, given: Container[str]) -> Config:
    """Raise the defaults that suit a CPU. Keys that were given stay as they are."""
    enough = learners * max(1, SEQUENCES_A_GPU // rollouts(config, least=1))
    most = min(enough, stories // LEAST_STEPS)
    sized = {"batch_size": max(config.batch_size, learners, most), "micro_batch_tokens": "auto"}
    if config.actors and rollouts(config):
        sized["staleness"] = 1
    return config.model_copy(update={k: v for k, v in sized.items() if k not in given})


def rollouts(config: Config, least: int = 0) -> int:
    """For each prompt."""
    return config.samples if config.objective in ("grpo", "policy_gradient") else least
