"""A critic's file: the name of its reader, and the weights that were fitted to it."""

import os
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from basics.errors import UserError
from basics.files import read_versioned, write_text
from basics.settings import validate
from stories.metrics.intervals import Figure

FORMAT = 1
BUNDLED = Path(__file__).parent / "bundled"
DEFAULT, VARIABLE = "smollm2", "ANALEPSIS_CRITIC"


class CriticWeights(BaseModel):
    format: int = FORMAT
    reader: str
    bias: float
    features: dict[str, float]
    probe: list[float]
    """The weight of each dimension of the reader's hidden state."""
    real: Figure
    """The mean score of the real stories that it was fitted with, as a scale for other scores."""

    @classmethod
    def read(cls, name: str | Path | None = None) -> Self:
        """A bundled critic or a file. Without a name, that of `ANALEPSIS_CRITIC` or the default."""
        name = str(name or os.environ.get(VARIABLE) or DEFAULT)
        bundled = {path.stem: path for path in sorted(BUNDLED.glob("*.json"))}
        if not (path := bundled.get(name, Path(name).expanduser())).is_file():
            raise UserError(
                f"The critic {name!r} is neither a file from `analepsis fit-critic` nor a bundled "
                f"one: {', '.join(bundled)}.",
                "critic",
            )
        return validate(cls, read_versioned(path, FORMAT), f"{path} is not a critic: ")

    def write(self, path: Path) -> None:
        write_text(path, self.model_dump_json() + "\n", replace=False)
