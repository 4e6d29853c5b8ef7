"""The files through which the learners report, and are told to stop.

The console and TensorBoard follow `metrics.jsonl` from outside, in `rl/runs/monitor.py`.
"""

import json
import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from basics.disk import explain_full_disk
from basics.files import write_text
from cluster.home import Home

METRICS, SAMPLES, ROLLOUTS = "metrics.jsonl", "samples.jsonl", "rollouts.jsonl"
STOP, STOP_NOW = ".stop", ".stop-now"
DUE = "validation_due.json"
"""The metrics of a step that was stopped in its validation. They are logged once that is made."""


@dataclass(frozen=True)
class MetricsLogger:
    run: Path
    home: Home = field(default_factory=Home)
    """The node whose disk holds the run folder."""

    def log(self, step: int, metrics: dict[str, float], samples: list[dict[str, Any]]) -> None:
        """Record a step. Values that are not finite are left out, since JSON cannot hold them."""
        finite = {name: value for name, value in metrics.items() if math.isfinite(value)}
        with explain_full_disk(self.run):
            for name, lines in {SAMPLES: samples, METRICS: [finite]}.items():
                text = _as_json_lines({"step": step, **line} for line in lines)
                self.home.call(_append, self.run / name, text)
        self.home.call((self.run / DUE).unlink, True)

    def postpone(self, step: int, metrics: dict[str, float]) -> None:
        self.home.call(write_text, self.run / DUE, json.dumps({"step": step, **metrics}) + "\n")

    def postponed(self, step: int | None) -> dict[str, float] | None:
        lines = self.home.call(read_lines, self.run / DUE)
        return next((line for line in lines if line.pop("step") == step), None)

    def log_rollouts(self, step: int, rollouts: list[dict[str, Any]]) -> None:
        with explain_full_disk(self.run):
            text = _as_json_lines({"step": step, **line} for line in rollouts)
            self.home.call(_append, self.run / ROLLOUTS, text)

    def rewind(self, step: int) -> None:
        """Drop what was logged after this step."""
        for path in (self.run / METRICS, self.run / SAMPLES, *self.run.glob(ROLLOUTS)):
            kept = (line for line in read_lines(path) if line["step"] <= step)
            write_text(path, _as_json_lines(kept))

    def ask_to_stop(self, at_once: bool = False) -> None:
        """Have the learners save and end, after the step in hand unless it is `at_once`."""
        with suppress(OSError):
            (self.run / STOP).touch()
            if at_once:
                (self.run / STOP_NOW).touch()

    def is_asked_to_stop(self, at_once: bool = False) -> bool:
        return self.home.call((self.run / (STOP_NOW if at_once else STOP)).exists)


def read_lines(path: Path) -> list[dict[str, Any]]:
    """The records of a JSON Lines log, without those that a crash has cut short or zeroed."""
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines if 0 not in line]


def _append(path: Path, text: str) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write(text)


def _as_json_lines(records: Iterable[dict[str, Any]]) -> str:
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
