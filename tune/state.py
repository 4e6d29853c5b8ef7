"""`sweep.json`, which holds a sweep's settings and the results of all its trials so far."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from basics.files import read_versioned, write_text
from basics.migrations import migrated_sweep
from basics.settings import validate
from tune.search_space import Point, SearchSpace

FORMAT = 2
FILE = "sweep.json"


class RungResult(BaseModel):
    """How a trial did at a rung, which is a step at which the trials are compared."""

    step: int
    score: float
    """Higher is better. It ranks the trials and has no other meaning."""
    metrics: dict[str, float]


class Trial(BaseModel):
    values: Point
    results: list[RungResult] = []
    status: Literal["unfinished", "finished", "stopped", "failed"] = "unfinished"
    error: str | None = None


class SweepState(BaseModel):
    format: int = FORMAT
    settings: dict[str, Any]
    """The configuration keys that the user gave, under their dotted names."""
    space: SearchSpace
    planner_model: str | None = None
    count: int = Field(16, ge=1, alias="trials")
    at_once: int | None = Field(None, ge=1)
    trials: list[Trial] = Field([], alias="tried")

    @property
    def builds_graph(self) -> bool:
        """Whether λ is swept without a GraphPlan, so that the sweep has to build one."""
        return "lambda" in self.space and not (self.settings.get("graph") or self.planner_model)

    @property
    def ranking(self) -> list[int]:
        """The numbers of the trials that have a result and did not fail, best first."""
        scored = [n for n, trial in enumerate(self.trials) if trial.results and not trial.error]
        return sorted(scored, key=lambda n: -self.trials[n].results[-1].score)

    @classmethod
    def read(cls, folder: Path) -> Self:
        return validate(cls, migrated_sweep(read_versioned(folder / FILE, FORMAT)))

    def write(self, folder: Path) -> None:
        write_text(folder / FILE, self.model_dump_json(indent=2, by_alias=True) + "\n")


def trial_folder(folder: Path, number: int) -> Path:
    return folder / "trials" / f"{number:03d}"
