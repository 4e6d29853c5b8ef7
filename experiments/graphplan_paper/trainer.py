"""The plain training loop of the small networks: it resumes exactly, and keeps the best weights."""

import copy
import io
import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from basics.errors import Failure
from basics.files import write_bytes
from basics.seeds import derive
from basics.terminal import say
from experiments.graphplan_paper.sizes import Schedule
from rl.trainer.optimizer import learning_rate

T = TypeVar("T")


def fit(
    network: nn.Module,
    examples: Sequence[T],
    loss: Callable[[Sequence[T]], Tensor],
    validate: Callable[[], float],
    schedule: Schedule,
    checkpoint: Path,
    seed: int = 0,
) -> list[float]:
    """Leave the network at its lowest validation value, and return the value at each check."""
    per_epoch = math.ceil(len(examples) / schedule.batch_size)
    steps = math.ceil(schedule.epochs * per_epoch)
    checks = {math.ceil(steps * (k + 1) / schedule.checks) for k in range(schedule.checks)}
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    done, curve, best = 0, [], {}
    if checkpoint.exists():
        done, curve, best, weights, moments = torch.load(checkpoint, "cpu", weights_only=True)
        network.load_state_dict(weights)
        optimizer.load_state_dict(moments)

    for step in range(done + 1, steps + 1):
        epoch, place = divmod(step - 1, per_epoch)
        chosen = _shuffled(len(examples), seed, epoch)[place * schedule.batch_size :]
        torch.manual_seed(derive(seed, "step", step))
        optimizer.param_groups[0]["lr"] = learning_rate(schedule.learning_rate, step, steps)
        network.train()
        optimizer.zero_grad()
        loss([examples[index] for index in chosen[: schedule.batch_size]]).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        if step in checks:
            network.eval()
            with torch.no_grad():
                curve.append(validate())
            if not math.isfinite(curve[-1]):
                raise Failure(f"{checkpoint.stem} has diverged at step {step}.")
            if curve[-1] == min(curve):
                best = copy.deepcopy(network.state_dict())
            state = io.BytesIO()
            torch.save((step, curve, best, network.state_dict(), optimizer.state_dict()), state)
            write_bytes(checkpoint, state.getvalue())
            say(f"{checkpoint.stem}: step {step} of {steps}, validation {curve[-1]:.4f}")
    network.load_state_dict(best)
    network.eval()
    return curve


@lru_cache(maxsize=1)
def _shuffled(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng(derive(seed, "epoch", epoch)).permutation(count)
