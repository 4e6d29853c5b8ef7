"""What sets one training command apart from the others."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import nn

from planners.models.manifest import Manifest
from rl.config import Config
from rl.runs.folder import Run
from rl.trainer.task import Task
from stories.corpus import Corpus


@dataclass(frozen=True)
class Method:
    check: Callable[[Config], Config]
    """Before anything is written: refuse what cannot work, and download what is missing."""
    settle: Callable[[Config, Run, Corpus], tuple[Config, Manifest]]
    """Once, with the prepared corpus: settle the open keys, and do what comes before learning."""
    model: Callable[[Config, Manifest], nn.Module]
    """The model before its first update. Every process that calls this builds the same one."""
    task: Callable[[Config, Manifest, Run, Corpus], Task]
