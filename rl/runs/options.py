"""What a training command was asked to do."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

from planners.models.manifest import Kind


@dataclass(frozen=True)
class LaunchOptions:
    kind: Kind
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """Configuration keys, which win over the recipe's."""
    _: KW_ONLY
    out: str | Path | None = None
    recipe: str | Path | None = None
    resume: bool = False
    dry_run: bool = False
    gpu_memory: float | None = None
    """For a dry run: the gigabytes of a card that takes the place of this machine's."""
    until: int | None = None
    """A step at which to pause, after validating and saving."""
    parent: str | None = None
    """The run or sweep that this run is a stage of, and that a user resumes in its place."""
    is_stage: bool = False
    """Whether `overrides` are all the settings of a larger run or sweep, and not arguments."""
