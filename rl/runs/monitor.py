"""Following a run from outside its learners: the progress bar, the trackers and warnings."""

import json
import math
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import fmean

from basics.terminal import progress, say, warn
from rl.config import Config
from rl.runs.folder import Run
from rl.runs.trackers import open_trackers

StepMetrics = dict[str, float]

WINDOW = 10


@contextmanager
def monitor(run: Run, config: Config, start: int) -> Iterator[None]:
    """Show each line of `metrics.jsonl` as it appears, from the step after `start`."""
    assert config.steps is not None
    offset = run.metrics.stat().st_size
    finished, plans = threading.Event(), TransportMonitor(config)
    trackers = open_trackers(run.folder, start)

    def follow() -> None:
        actors = 0.0
        for line in _follow(run, offset, finished):
            step = int(line["step"])
            trackers.log(step, {name: value for name, value in line.items() if name != "step"})
            loss = line.get("loss/story", line.get("loss/total", math.nan))
            show(_effort(config, step), f"step {step}/{config.steps}, loss {loss:.2f}")
            actors, before = line.get("rollout/actors", 0), actors
            if actors < before:
                warn(f"An actor was lost at step {step}. Its work is shared until it is back.")
            if "skipped" in line:
                warn(f"Step {step} was skipped: its loss or gradient is not finite.")
                continue
            if scores := [f"{k[6:]} {v:.2f}" for k, v in line.items() if k.startswith("valid/")]:
                say(f"step {step}, validation: {', '.join(scores)}")
            if problem := plans.problem(line):
                warn(problem)

    with progress(_effort(config, config.steps), _effort(config, start)) as show:
        follower = threading.Thread(target=follow, daemon=True)
        follower.start()
        try:
            yield
        finally:
            finished.set()
            follower.join()
            trackers.close()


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
    warm = min(step, config.warmup or 0)
    return warm + (step - warm) * per_step.get(config.objective, 2)


class TransportMonitor:
    """Notices, once, a transport plan that has made the `ot` reward one of the simpler two."""

    def __init__(self, config: Config) -> None:
        self.after = config.warmup or 0
        self.active = config.uses_ot_reward
        self.recent: deque[StepMetrics] = deque(maxlen=WINDOW)

    def problem(self, line: StepMetrics) -> str | None:
        if self.active and line["step"] > self.after:
            self.recent.append(line)
        if not self.active or len(self.recent) < WINDOW:
            return None
        if fmean(line["ot/plan_entropy"] for line in self.recent) > 0.99:
            shape, like, advice = "flat", "story", "a lower eta, or another beta"
        elif fmean(line["ot/diagonal"] for line in self.recent) > 0.99:
            shape, like, advice = "the identity", "sentence", "a lower eta, or fewer ot_iterations"
        else:
            return None
        self.active = False
        return f"The transport plan is {shape}, so reward=ot acts as reward={like}. Try {advice}."
