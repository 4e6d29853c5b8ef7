"""How large the comparison is."""

from typing import Any

from basics.settings import Section
from planners.models.backbones import BART

SMALL = "small"


class Size(Section):
    model: str
    shared: dict[str, Any]
    """Keys of every run. The next three add to them."""
    warm: dict[str, Any]
    pretraining: dict[str, Any]
    run: dict[str, Any]
    stories: int
    """The first so many of a split give the figures."""
    flashback_stories: int
    """Flashbacks are rare, so accuracy on `after` takes the first so many that have one."""
    openings: int
    """For guided against unguided sketches."""


SIZES = {
    "cpu": Size(
        model=SMALL,
        shared={"ray": False, "dropout": False, "valid_size": 8},
        warm={"steps": 2400, "batch_size": 24, "learning_rate": 1.5e-3},
        pretraining={"steps": 150, "batch_size": 24, "learning_rate": 3e-4},
        run={"steps": 80, "batch_size": 12, "learning_rate": 3e-4},
        stories=400,
        flashback_stories=100,
        openings=100,
    ),
    "full": Size(
        model=BART,
        shared={"batch_size": 10, "learning_rate": 5e-5},
        warm={"steps": 20_000},
        pretraining={"steps": 10_000, "learning_rate": 1e-5},
        run={"steps": 40_000},
        stories=5000,
        flashback_stories=5000,
        openings=1000,
    ),
}
