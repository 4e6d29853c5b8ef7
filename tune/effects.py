"""Which keys can make no difference to a sweep's trials, and why."""

from collections.abc import Mapping
from itertools import product
from typing import Any

from basics.errors import UserError
from rl.config import MAIN_REWARDS, Config, configure
from tune.space import Range, Space

SHARED = ("data", "columns", "max_words", "model", "init", "input", "plan", "mask_unit", "graph")
LENGTH = ("steps", "epochs", "warmup")
JUDGING = ("validate_every", "valid_size", "best_by")
RUNNING = (
    *("ray", "learners", "actors", "learner_gpus", "actor_gpus", "threads", "zero", "device"),
    *("gradient_accumulation", "activation_checkpointing", "checkpoint_every", "keep_checkpoints"),
)
SAMPLING = ("samples", "temperature", "gamma", "anchor", "max_ratio", "lambda")
SWITCHES = ("objective", "reward", "solver", "eta", "generated_share")


def refuse_fixed(space: Space) -> None:
    """Refuse the keys that no sweep of runs can judge."""
    for key in space:
        if key in SHARED or key.startswith(("pretraining.", "planner.", "writer.")):
            _refuse(key, "trials share one corpus, one warm start and one graph")
        if key in LENGTH + JUDGING:
            _refuse(key, "trials are compared at equal length and by one measure")
        if key in RUNNING:
            _refuse(key, "it changes how a run is carried out, and not what it learns")


def refuse_idle(space: Space, settings: Mapping[str, Any]) -> None:
    """Refuse a key that does nothing, whichever values the other swept keys take."""
    switches = {
        key: [entry.high] if isinstance(entry, Range) else entry
        for key, entry in space.items()
        if key in SWITCHES
    }
    configs = [
        configure(settings, dict(zip(switches, values, strict=True)))
        for values in product(*switches.values())
    ]
    for key in space:
        if all(reasons := [_why_idle(key, config) for config in configs]):
            _refuse(key, str(reasons[0]))


def _why_idle(key: str, config: Config) -> str | None:
    has_own = config.reward not in MAIN_REWARDS or any(
        ":" in e.name or "." in e.name for e in config.extra_rewards
    )
    transports = config.uses_ot_reward or config.eta or has_own
    if key in SAMPLING and config.objective != "policy_gradient":
        return f"only policy_gradient uses it, and objective={config.objective}"
    if key == "lambda" and any(e.name == "graph" and not e.weight for e in config.extra_rewards):
        return "the graph reward's weight is 0"
    if (
        key
        in (
            "beta",
            "eta",
            "solver",
            "ot_step",
            "ot_iterations",
            "reveal",
            "generated_share",
            "staleness",
        )
        and config.plan == "none"
    ):
        return "plan=none has no sketch model"
    if key in ("beta", "solver", "ot_step", "ot_iterations") and not transports:
        return "neither the OT reward nor the OT loss is in use"
    if key in ("ot_step", "ot_iterations") and config.solver == "emd":
        return "solver=emd is exact"
    if key == "ot_iterations" and config.solver == "sinkhorn":
        return "solver=sinkhorn runs until it converges"
    if key in ("reward", "sentence_loss") and config.objective == "supervised":
        return "objective=supervised has no reward"
    if key == "staleness" and config.objective == "supervised" and not config.generated_share:
        return "there are no rollouts"
    return None


def _refuse(key: str, reason: str) -> None:
    raise UserError(
        f"Sweeping {key} can have no effect here: {reason}. Leave it out with --only or --space."
    )
