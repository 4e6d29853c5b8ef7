"""The Python functions that train and open models, which `analepsis` exports."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

from cluster.storage import local_model
from planners import loading
from planners.models.manifest import Kind
from rl.rewards.passed import by_name
from rl.runs.launch import launch
from rl.runs.options import LaunchOptions
from stories.in_memory import save_corpus


def load(
    path: str | Path, device: str = "auto", precision: str = "auto", endpoint: str | None = None
) -> Any:
    """A model by its folder, its run, an `s3://` or `hf://` URI, or a chat model's Hub name.

    Args:
        device: `auto` takes a GPU if there is one; or any torch device, such as `cpu` or `cuda:1`.
        precision: `auto` decodes in bf16 on a GPU, and BPOT in int8 on a CPU; `fp32` does neither.
        endpoint: The address of an OpenAI-compatible API, at which `path` names a chat model.
    """
    return loading.load(path if endpoint else local_model(path), device, precision, endpoint)


def _training_function(name: str, kind: Kind, summary: str) -> Callable[..., Path | str]:
    def function(
        data: Any = None,
        out: str | Path | None = None,
        recipe: str | Path | None = None,
        resume: bool = False,
        dry_run: bool = False,
        **overrides: Any,
    ) -> Path | str:
        """Returns the run folder, which `analepsis.load` opens.

        Args:
            data: A prepared folder or a raw corpus, by path or URI; or a `datasets` dataset, a
                DataFrame or a list of stories. Without it, the bundled sample.
            out: The run folder; without it, a new one. An `s3://` URI comes back as it is.
            recipe: A bundled recipe's name, or a YAML file.
            resume: Continue the run in `out` from its last checkpoint.
            dry_run: Check everything and print the settings, without training.
            overrides: Configuration keys that win over the recipe's. A reward may be a function.
        """
        if data is not None and not isinstance(data, str | PathLike):
            data = save_corpus(data)
        overrides |= {"data": data} if data else {}
        return launch(
            LaunchOptions(
                kind, by_name(overrides), out=out, recipe=recipe, resume=resume, dry_run=dry_run
            )
        )

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{summary} {function.__doc__}"
    return function


train = _training_function("train", "bpot", "Train a story writer: a chat model, or BPOT.")
pretrain = _training_function("pretrain", "pretrained", "Pretrain BPOT's sketch model.")
graphplan = _training_function("graphplan", "graphplan", "Build GraphPlan and train its writer.")
