"""The key to a sheet, which records what the judges must not see."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from basics.errors import UserError, explain
from basics.files import read_versioned
from stories.human_eval.criteria import Criterion
from stories.story import Order

FORMAT = 1
CODE = "code"
"""The column that ties a row to the key, wherever a judge moves the row."""


class KeyEntry(BaseModel):
    """What the key records about one row of the sheet."""

    code: str
    line: int
    """The line of the story in its system's file."""
    pairs: int = 0
    """How many pairs of sentences are to be labelled."""
    asked: list[Order] | None = None


class SheetKey(BaseModel):
    format: int = FORMAT
    sheet: str
    """The sheet's random name, with which every code starts."""
    seed: int
    systems: dict[str, str] = Field(min_length=2)
    """The file of each system, by its name."""
    criteria: list[Criterion] = Field(min_length=1)
    items: list[dict[str, KeyEntry]] = Field(min_length=1)
    """The rows of each item by system, in the sheet's order."""

    @model_validator(mode="after")
    def _a_row_for_each_system(self) -> Self:
        if any(item.keys() != self.systems.keys() for item in self.items):
            raise UserError("Its items name other systems than `systems` does.")
        return self

    @property
    def order_columns(self) -> list[str]:
        most = max(entry.pairs for item in self.items for entry in item.values())
        return [f"order {first}-{first + 1}" for first in range(1, most + 1)]

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate(read_versioned(path, FORMAT))
        except (OSError, UserError, ValidationError) as error:
            cause = explain(error) if isinstance(error, ValidationError) else error
            raise UserError(
                f"{path} is not a key that can be read. Name the .key.json file first, and then"
                f" the filled sheets. {cause}"
            ) from None
