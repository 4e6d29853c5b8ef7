"""Opening a model folder."""

from pathlib import Path
from typing import Any

from planners.models.manifest import Manifest, find_model


def load(path: str | Path, device: str = "auto", precision: str = "auto") -> Any:
    """The model in a local model folder, or in the run that holds one."""
    folder = find_model(path)
    manifest = Manifest.read(folder)
    # torch takes seconds to import, so a wrong folder is refused first.
    from planners.bpot.model import Bpot
    from planners.bpot.pipeline import BpotPipeline
    from planners.bpot.pretrained import EventModel, Pretrained
    from planners.graphplan.pipeline import GraphPlan
    from planners.models.backbones import find_device

    if manifest.kind == "graphplan":
        return GraphPlan(folder, manifest, find_device(device), precision)
    if manifest.kind == "pretrained":
        return Pretrained(EventModel.load(folder, manifest).to(find_device(device)))
    return BpotPipeline(Bpot.load(folder, manifest).ready(find_device(device), precision))
