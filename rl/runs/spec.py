"""What a learner is told about its run."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cluster.home import Home
from planners.models.manifest import Manifest
from rl.config import Config
from rl.rewards.passed import PASSED
from rl.runs.folder import Run
from rl.runs.provenance import code_hash


@dataclass(frozen=True)
class RunSpec:
    """It is small enough to send to every worker. Its paths are those of the `home` node."""

    run: Run
    config: Config
    manifest: Manifest
    data: Path
    until: int | None = None
    parent: str | None = None
    """`until` and `parent` are those of `LaunchOptions`."""
    home: Home = field(default_factory=Home)
    working_folder: Path = field(default_factory=Path.cwd)
    """Where the command was given, and so where a user's reward and its files may lie."""
    passed_rewards: dict[str, Any] = field(default_factory=PASSED.copy)
    code: str = field(default_factory=code_hash)

    @property
    def last_step(self) -> int:
        return self.until or self.config.steps or 0
