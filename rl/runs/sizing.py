"""Fitting a run to its hardware: the batch that its GPUs need, and each role's memory."""

from collections.abc import Container
from statistics import fmean

import torch

from cluster.placement import Placement
from planners.models.manifest import Kind, Manifest
from planners.models.precision import find_dtype
from rl.config import Config
from rl.tasks.registry import TASKS
from rl.trainer.memory import ModelSize
from stories.prompt import Prompt

SEQUENCES_A_GPU = 64
LEAST_STEPS = 32
"""In an epoch. A small corpus needs its updates more than the GPUs need work."""
TOKENS_A_WORD = 4
"""A word of a story is read with its share of the sketch and of the markup."""
PROCESS_BYTES = 1e9


def sized_for_gpus(config: Config, learners: int, stories: int, given: Container[str]) -> Config:
    """Raise the defaults that suit a CPU. Keys that were given stay as they are."""
    enough = learners * max(1, SEQUENCES_A_GPU // _rollouts(config, least=1))
    most = min(enough, stories // LEAST_STEPS)
    sized = {"batch_size": max(config.batch_size, learners, most), "micro_batch_tokens": "auto"}
    if config.actors and _rollouts(config):
        sized["staleness"] = 1
    return config.model_copy(update={k: v for k, v in sized.items() if k not in given})


def estimate_memory(kind: Kind, config: Config, placement: Placement, prompts: list[Prompt]) -> str:
    manifest = Manifest(kind=kind, input="opening", length=5, plan=config.plan)
    manifest.prompt_format = "chat" if config.format == "chat" else None
    model = TASKS[kind].build_model(config, manifest)
    size, learners, actors = ModelSize.of(model), placement.learners, placement.actors
    is_mixed = find_dtype(config.precision, torch.device("cpu"), model) != torch.float32
    is_mixed |= bool(learners.gpus) and config.precision == "auto"

    each = TOKENS_A_WORD * fmean(len((p.story or p).text.split()) for p in prompts)
    each = each / 2 + config.max_tokens if config.format == "chat" else each
    sampled = each * config.batch_size * _rollouts(config)
    tokens = (each * config.batch_size + sampled) / learners.count / config.gradient_accumulation
    if isinstance(config.micro_batch_tokens, int):
        tokens = min(tokens, config.micro_batch_tokens)
    learner = PROCESS_BYTES + size.learner_state(config, learners.count, is_mixed)
    actor = size.actor_state(config) + 4 * size.cache * sampled / max(actors.count, 1)
    learner += 0 if actors.count else actor
    passes = tokens * size.token(config, is_mixed) / 1e9
    bound = "as much as fits of " if config.micro_batch_tokens == "auto" else ""
    told = f"a learner needs {learner / 1e9:.1f} GB, and {bound}{passes:.1f} GB for its passes"
    if actors.count:
        told += f"; an actor needs {(PROCESS_BYTES + actor) / 1e9:.1f} GB"
    return f"Memory, estimated without the rewards' models: {told}"


def _rollouts(config: Config, least: int = 0) -> int:
    return config.samples if config.objective in ("grpo", "policy_gradient") else least
