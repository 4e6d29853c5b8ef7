"""The paper's GPT2 row: a twin of GraphPlan's writer that never sees a plan.

It has the writer's backbone, seed, stories and steps. Every phrase is masked, in training and in
writing, so all that it is told besides the title is how many sentences to write.
"""

import shutil
from pathlib import Path

from basics.files import whole_folder
from planners.graphplan.pipeline import PLANNER
from planners.models.manifest import Manifest
from rl.api import graphplan
from rl.config import configure
from rl.runs.folder import Run
from stories.corpus import Corpus

CHECKPOINT_EVERY = 50


def train_unplanned(model: Path, corpus: Corpus, out: Path) -> Path:
    """Train or go on training the twin of the writer in `model`, and return its model folder."""
    run, settings = Run(out), Manifest.read(model).config
    if not run.has_begun:
        # A run builds a planner unless it has one, and the twin has no use for its own.
        with whole_folder(run.planner) as folder:
            shutil.copytree(model / PLANNER, folder, dirs_exist_ok=True)
        changes = {
            "data": corpus.folder.resolve(),
            "writer.mask_all": 1,
            "checkpoint_every": CHECKPOINT_EVERY,
            # Validation shows plans, so it must not choose among the twin's checkpoints.
            "validate_every": settings["steps"],
            "valid_size": 2,
        }
        here = {"ray": False, "learners": 1, "actors": 0, "zero": 0}
        config = configure(settings, changes, here, {"device": "auto", "precision": "auto"})
        with run.initialise(config, {"kind": "graphplan", "data": corpus.fingerprint}):
            run.write_config(config)
    if not run.is_finished:
        graphplan(data=corpus.folder, out=out, resume=True)
    return run.model
