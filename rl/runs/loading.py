"""Opening a model wherever it is stored."""

from pathlib import Path
from typing import Any

from cluster.storage import local
from planners import loading


def load(path: str | Path, device: str = "auto", precision: str = "auto") -> Any:
    """The model in a model folder, or in the run that holds one. Either may be an `s3://` URI.

    Args:
        device: `auto` takes a GPU if there is one; or any torch device, such as `cpu` or `cuda:1`.
        precision: `auto` decodes BPOT with int8 weights on a CPU; `fp32` does not.
    """
    return loading.load(local(path), device, precision)
