"""How any command comes to read URIs and bundled data."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path

from basics.errors import UserError
from cluster.hub import hub_model
from cluster.hub_datasets import dataset_uri, download_dataset
from cluster.storage import as_uri, local
from stories import sample

MODEL_PARAMETERS = ("model", "graph", "planner", "a", "b")
"""The commands' parameters in which `hf://` names a model."""

DATA_PARAMETERS = ("data", "files", "train", "valid", "test")
"""The commands' parameters in which `hf://` names a dataset."""


def with_downloads(command: Callable[..., None], writes_to_s3: bool = False) -> Callable[..., None]:
    """The command, with each `s3://` or `hf://` URI among its inputs downloaded first."""

    def staged(name: str, value: object) -> object:
        may_be_data = name not in ("out", "save", "model", "graph", "planner", "endpoint")
        if may_be_data and (uri := dataset_uri(value, name in DATA_PARAMETERS)):
            return download_dataset(uri)
        if isinstance(value, list):
            return [staged(name, each) for each in value]
        if name in (*DATA_PARAMETERS, "file", "input_file") and isinstance(value, Path):
            value = sample.or_named(value)
        if name in MODEL_PARAMETERS and (model := hub_model(value)):
            return model.download()
        if not isinstance(value, Path) or not as_uri(value) or (name == "out" and writes_to_s3):
            return value
        if name in ("out", "save"):
            raise UserError(f"This command's --{name} takes a local path, not {as_uri(value)}.")
        return local(value)

    @wraps(command)
    def run(**arguments: object) -> None:
        command(**{name: staged(name, value) for name, value in arguments.items()})

    return run
