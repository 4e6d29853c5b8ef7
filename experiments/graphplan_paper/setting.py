"""What every experiment is given."""

from dataclasses import dataclass
from pathlib import Path

import torch

from experiments.work import Work
from planners.graphplan.pipeline import GraphPlan
from stories.corpus import Corpus


@dataclass(frozen=True)
class Setting:
    corpus: Corpus
    model: GraphPlan
    model_folder: Path
    device: torch.device
    work: Work
