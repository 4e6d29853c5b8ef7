"""Following a run from outside its learners: the progress bar, validations and warnings."""

import json
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import fmean

from rl.config import Config
from rl.run import Run
from stories.terminal import progress, say, warn

Line = dict[str, float]

WINDOW = 10


@contextmanager
def watch(run: Run, config: Config, start: int) -> Iterator[None]:
    """Show each line of `metrics.jsonl` as it appears, from the step after `start`."""
    assert config.steps is not None
    offset = run.metrics.stat().st_size
    finished, plans = threading.Event(), PlanWatch(config)

    def follow() -> None:
        for line in _follow(run, offset, finished):
            step = int(line["step"])
            loss = line.get("loss/story", line["loss/total"])
            show(_effort(config, step), f"step {step}/{config.steps}, loss {loss:.2f}")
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


def _follow(run: Run, offset: int, finished: threading.Event) -> Iterator[Line]:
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
    per_step = {"supervised": 1.3, "weighted": 2, "policy_gradient": 1.3 + 0.8 * config.samples}
    warm = min(step, config.warmup or 0)
    return warm + (step - warm) * per_step[config.objective]


class PlanWatch:
    """Notices, once, a transport plan that has made the `ot` reward one of the simpler two."""

    def __init__(self, config: Config) -> None:
        self.after = config.warmup or 0
        self.active = config.uses_ot_reward
        self.recent: deque[Line] = deque(maxlen=WINDOW)

    def problem(self, line: Line) -> str | None:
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
