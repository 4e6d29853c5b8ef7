"""Signs in a run's metrics that its RL is going wrong. Each is reported once."""

from collections import deque
from collections.abc import Iterator, Mapping
from statistics import fmean

from rl.config import Config

StepMetrics = Mapping[str, float]

WINDOW = 10
"""Steps are noisy, so each sign is judged on the mean of this many."""
COLLAPSES = {
    "rollout/sentence_words": (0.75, "Sentences have shrunk", "add the length reward"),
    "policy/entropy": (0.5, "The policy's entropy has collapsed", "lower learning_rate"),
    "rollout/distinct_3": (0.8, "The stories have lost their variety", "add the diversity reward"),
}
"""For each metric: the share of its first value below which it has collapsed, and what to say."""


class HealthCheck:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.first: list[StepMetrics] = []
        self.recent: deque[StepMetrics] = deque(maxlen=WINDOW)
        self.told: set[str] = set()

    def problems(self, line: StepMetrics) -> list[str]:
        if line["step"] <= (self.config.warmup or 0):
            return []
        self.recent.append(line)
        if len(self.first) < WINDOW:
            self.first.append(line)
        found = dict([*self._constant_rewards(), *self._collapses(), *self._plans()])
        new = [problem for key, problem in found.items() if key not in self.told]
        self.told.update(found)
        return new

    def _constant_rewards(self) -> Iterator[tuple[str, str]]:
        # A rule that the model already keeps is constant for a good reason.
        kept = ("mean", "order", "faithful")
        for key in self.recent[-1] if len(self.recent) >= 3 else ():
            kind, _, name = key.partition("/")
            is_spread = kind == "reward_spread" and name not in kept
            if is_spread and not any(line.get(key, 1) for line in (*self.first, *self.recent)):
                yield (
                    key,
                    f"The reward {name} is constant within each group, so it teaches nothing.",
                )

    def _collapses(self) -> Iterator[tuple[str, str]]:
        for key, (share, problem, advice) in COLLAPSES.items():
            if len(self.recent) == WINDOW and key in self.first[0]:
                start, now = (fmean(line[key] for line in own) for own in (self.first, self.recent))
                if now < share * start:
                    change = f"{key} fell from {start:.2f} to {now:.2f}"
                    yield key, f"{problem}: {change}. Raise kl, or {advice}."

    def _plans(self) -> Iterator[tuple[str, str]]:
        """A transport plan at either extreme makes the `ot` reward one of the simpler two."""
        lines = [line for line in self.recent if "ot/diagonal" in line]
        if not self.config.uses_ot_reward or len(lines) < WINDOW:
            return
        if fmean(line["ot/plan_entropy"] for line in lines) > 0.99:
            shape, like, advice = "flat", "story", "another beta"
        elif fmean(line["ot/diagonal"] for line in lines) > 0.99:
            shape, like, advice = "the identity", "sentence", "fewer ot_iterations"
        else:
            return
        if self.config.eta and self.config.objective != "grpo":  # Its plan is the reference's.
            advice = f"a lower eta, or {advice}"
        yield (
            "plan",
            f"The transport plan is {shape}, so reward=ot acts as reward={like}. Try {advice}.",
        )
