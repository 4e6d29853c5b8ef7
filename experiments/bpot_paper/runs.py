"""Training runs that go on where they stopped, and the warm start that they share."""

import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from experiments.bpot_paper.sizes import SMALL, Size
from experiments.bpot_paper.small_model import write_small_model
from experiments.work import Work
from planners.bpot.model import STORY
from planners.models.manifest import Kind
from rl.runs.folder import Run
from rl.runs.launch import launch
from rl.runs.options import LaunchOptions
from stories.corpus import Corpus

CHECKPOINT_EVERY = 500


@dataclass(frozen=True)
class Runs:
    corpus: Corpus
    size: Size
    work: Work

    @cached_property
    def warm(self) -> Run:
        model = self.size.model
        if model == SMALL and not Path(model := str(self.work.folder / SMALL)).exists():
            write_small_model(self.corpus, Path(model))
        plain = {"model": model, "objective": "supervised", "generated_share": 0}
        return self._finished("bpot", "warm", self.size.warm | plain)

    def trained(self, name: str, settings: dict[str, Any]) -> Run:
        """From the warm start. With `pretraining.tasks`, its sketch model is pretrained first."""
        start: dict[str, Any] = {"init": self.warm.model, "warmup": 0}
        if tasks := settings.get("pretraining.tasks"):
            own = self.size.pretraining | {"init": self.warm.model, "pretraining.tasks": tasks}
            pretrained = self._finished("pretrained", f"{name}-pretraining", own)
            start |= {"init": pretrained.model, "model": self.warm.model / STORY}
        return self._finished("bpot", name, self.size.run | start | settings)

    def _finished(self, kind: Kind, name: str, settings: dict[str, Any]) -> Run:
        run = Run(self.work.folder / name)
        if not run.has_begun:
            shutil.rmtree(run.folder, ignore_errors=True)  # What a killed start left.
        if not run.is_finished:
            # One validation, at the end: rows are compared at equal steps.
            own = {"data": self.corpus.folder, "validate_every": settings["steps"]}
            own |= {"checkpoint_every": CHECKPOINT_EVERY, "keep_checkpoints": 1}
            overrides = self.size.shared | own | settings
            launch(LaunchOptions(kind, overrides, out=run.folder, recipe="", resume=run.has_begun))
        return run
