"""Following a run from outside its learners: the progress bar, the trackers and warnings."""

import json
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from basics.terminal import progress, say, warn
from planners.critic.weights import CriticWeights
from rl.config import Config
from rl.paths import as_given
from rl.runs.folder import Run
from rl.runs.health import HealthCheck
from rl.runs.trackers import Ending, open_trackers
from rl.trainer.logger import read_lines

StepMetrics = dict[str, float]

ACTORS_SECONDS = 120
"""How long the actors may take to start before the user is told."""


@contextmanager
def monitor(run: Run, config: Config, start: int, actors: int = 0) -> Iterator[None]:
    """Show each line of `metrics.jsonl` as it appears, from the step after `start`."""
    assert config.steps is not None
    offset = run.metrics.stat().st_size
    finished, health = threading.Event(), HealthCheck(config)
    for earlier in read_lines(run.metrics):  # A collapse may span several resumed legs.
        if "skipped" not in earlier:
            health.problems(earlier)
    if any(each.name == "critic" for each in config.reward_entries):
        # A score far above this is the sign of a cheat.
        say(f"The critic gives real stories {CriticWeights.read(config.critic).real.value:.2f}.")
    trackers = open_trackers(run.folder, as_given(config), start)

    def follow() -> None:
        running, most, told_at = 0.0, 0.0, time.monotonic() + ACTORS_SECONDS
        for line in _follow(run, offset, finished):
            step = int(line["step"])
            trackers.log(step, {name: value for name, value in line.items() if name != "step"})
            show(_effort(config, step), f"step {step}/{config.steps}, {_status(line)}")
            running, before = line.get("rollout/actors", 0), running
            most = max(most, running)
            if most < actors and time.monotonic() > told_at:
                told_at = math.inf
                warn(
                    f"Only {most:.0f} of {actors} actors have started, so rollouts are slower. "
                    "`ray status` shows what the others are waiting for."
                )
            if running < before:
                warn(f"An actor was lost at step {step}. Its work is shared until it is back.")
            if "skipped" in line:
                warn(f"Step {step} was skipped: its loss or gradient is not finite.")
                continue
            if scores := [f"{k[6:]} {v:.2f}" for k, v in line.items() if k.startswith("valid/")]:
                say(f"step {step}, validation: {', '.join(scores)}")
            for problem in health.problems(line):
                warn(problem)

    with progress(_effort(config, config.steps), _effort(config, start)) as show:
        follower = threading.Thread(target=follow, daemon=True)
        follower.start()
        ending: Ending = "KILLED"
        try:
            yield
            ending = "KILLED" if run.logger.is_asked_to_stop() else "FINISHED"
        except Exception:
            ending = "FAILED"
            raise
        finally:
            finished.set()
            follower.join()
            trackers.close(ending)


def _follow(run: Run, offset: int, finished: threading.Event) -> Iterator[StepMetrics]:
    is_last = False
    while not is_last:
        is_last = finished.wait(0.5)
        with run.metrics.open("rb") as file:
            file.seek(offset)
            for line in file:
                if line.endswith(b"\n"):
                    offset += len(line)
                    yield json.loads(line)


def _effort(config: Config, step: int) -> float:
    """Work done by this step, in supervised steps, so that the estimate foresees dearer ones."""
    per_step = {"supervised": 1.3, "policy_gradient": 1.3 + 0.8 * config.samples}
    per_step["grpo"] = 1 + 2.5 * config.samples
    warm = min(step, config.warmup or 0)
    return warm + (step - warm) * per_step.get(config.objective, 2)


def _status(line: StepMetrics) -> str:
    if "rollout/tokens" in line:
        divergence = f", KL {line['policy/kl']:.4f}" if "policy/kl" in line else ""
        return f"reward {line.get('reward/mean', math.nan):.3f}{divergence}"
    loss = f"loss {line.get('loss/story', line.get('loss/total', math.nan)):.2f}"
    return (
        f"{loss}, reward {line.get('reward/mean', math.nan):.3f}" if "loss/policy" in line else loss
    )
