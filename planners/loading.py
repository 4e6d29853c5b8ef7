"""Opening a model."""

from pathlib import Path
from typing import TYPE_CHECKING, cast

from basics.endpoint import Endpoint, EndpointSettings
from basics.settings import validate
from planners.models.manifest import Manifest, find_writer

if TYPE_CHECKING:
    from planners.bpot.pretrained import Pretrained
    from planners.pipeline import StoryPipeline

PATIENCE = {"retries": 2, "timeout": 600}
"""A server on a CPU may need minutes for a long reply."""


def load(
    path: str | Path, device: str = "auto", precision: str = "auto", endpoint: str | None = None
) -> "StoryPipeline | Pretrained":
    """The model in a local model folder or in its run, or a chat model by its name or folder."""
    if endpoint is not None:
        return _served(str(path), endpoint)
    folder = find_writer(path)
    manifest = Manifest.read(folder)
    # torch takes seconds to import, so a wrong folder is refused first.
    from planners.bpot.pipeline import BpotPipeline
    from planners.bpot.pretrained import EventModel, Pretrained
    from planners.chat import ChatPipeline
    from planners.graphplan.pipeline import GraphPlan
    from planners.models.backbones import find_device
    from planners.writer import Writer

    if manifest.kind == "graphplan":
        return GraphPlan(folder, manifest, find_device(device), precision)
    if manifest.kind == "pretrained":
        model = EventModel.of(str(folder.absolute() / "sketch"), manifest)
        return Pretrained(model.to(find_device(device)))
    writer = Writer.load(folder, manifest).ready(find_device(device), precision)
    return ChatPipeline(writer) if writer.format.is_free else BpotPipeline(writer)


def load_writer(
    path: str | Path, device: str = "auto", precision: str = "auto", endpoint: str | None = None
) -> "StoryPipeline":
    if endpoint is None:
        Manifest.read_writer(find_writer(path))
    return cast("StoryPipeline", load(path, device, precision, endpoint))


def _served(name: str, endpoint: str) -> "StoryPipeline":
    settings = validate(EndpointSettings, {"endpoint": endpoint, "model": name} | PATIENCE, "")
    from planners.chat import EndpointPipeline

    return EndpointPipeline(Endpoint(settings))
