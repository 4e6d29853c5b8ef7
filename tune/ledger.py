"""`sweep.json`: what a sweep was asked, and all that its trials have come to."""

import json
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError

from basics.errors import UserError, explain
from basics.files import check_format, write_text
from tune.space import Choice, Space

FORMAT = 1
FILE = "sweep.json"


class Result(BaseModel):
    step: int
    score: float
    """Higher is better. It only ranks."""
    metrics: dict[str, float]


class Trial(BaseModel):
    values: dict[str, Choice]
    results: list[Result] = []
    """One for each rung that it has reached."""
    status: Literal["unfinished", "finished", "stopped", "failed"] = "unfinished"
    error: str | None = None


class Ledger(BaseModel):
    format: int = FORMAT
    settings: dict[str, Any]
    """The configuration keys that were given, dotted."""
    space: Space
    planner_model: str | None = None
    count: int = Field(16, ge=1, alias="trials")
    at_once: int | None = Field(None, ge=1)
    trials: list[Trial] = Field([], alias="tried")

    @property
    def best(self) -> int | None:
        judged = [n for n, trial in enumerate(self.trials) if trial.results and not trial.error]
        return max(judged, key=lambda n: self.trials[n].results[-1].score, default=None)

    @classmethod
    def of(cls, fields: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise UserError(explain(error)) from error

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            fields = json.loads((folder / FILE).read_bytes())
        except ValueError as error:
            raise UserError(f"{folder / FILE} is damaged: {error}.") from error
        check_format(folder / FILE, fields, FORMAT)
        return cls.of(fields)

    def write(self, folder: Path) -> None:
        write_text(folder / FILE, self.model_dump_json(indent=2, by_alias=True) + "\n")


def trial_folder(folder: Path, number: int) -> Path:
    return folder / "trials" / f"{number:03d}"
