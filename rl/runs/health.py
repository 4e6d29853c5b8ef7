"""Signs in a run's metrics that its RL is going wrong. Each is reported once."""

from collections import deque
from collections.abc import Iterator, Mapping
from itertools import chain
from statistics import fmean

from rl.config import Config

StepMetrics = Mapping[str, float]

SPREAD, VALID_REWARD = "reward_spread/", "valid/reward/mean"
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
        signs = self._constant_rewards(), self._fall(), self._collapses(), self._plans()
        found = dict(chain(*signs))
        new = [problem for key, problem in found.items() if key not in self.told]
        self.told.update(found)
        return new

    def _constant_rewards(self) -> Iterator[tuple[str, str]]:
        lines = [*self.first, *self.recent]
        constant = [
            key.removeprefix(SPREAD)
            for key in (self.recent[-1] if len(self.recent) >= 3 else ())
            if key.startswith(SPREAD) and not any(line.get(key, 1) for line in lines)
        ]
        # A rule that the model already keeps does no harm, as long as another reward varies.
        harmless = ("mean",) if "mean" in constant else ("order", "faithful")
        for name in (name for name in constant if name not in harmless):
            yield (
                SPREAD + name,
                f"The reward {name} is constant within each group, so it teaches nothing.",
            )

    def _fall(self) -> Iterator[tuple[str, str]]:
        start, now = (line.get(VALID_REWARD) for line in (self.first[0], self.recent[-1]))
        if start is not None and now is not None and now < start:
            yield (
                VALID_REWARD,
                f"The validation reward has fallen from {start:.2f} to {now:.2f} since RL began. "
                "Try a lower learning_rate, or more validation stories if this may be chance.",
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
