"""Holding a user's arguments against what the run will really start from."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from basics.errors import UserError
from planners.decoding.vllm import check_adapter
from planners.models.backbones import load_backbone
from planners.models.lora import check_targets
from planners.models.manifest import PLAIN, Kind, Manifest
from rl.config import Config
from rl.effects import Start, refuse_idle
from rl.runs.data import is_ready
from rl.tasks.registry import TASKS


def check_arguments(
    arguments: Mapping[str, Any], config: Config, kind: Kind, is_new: bool, has_stories: bool
) -> tuple[Start, str]:
    """What the run starts from, and the name or folder of one of its networks."""
    start, network = TASKS[kind].start(config)
    start = replace(start, is_prepared=is_ready(config), has_stories=has_stories)
    # A bundled model that is given as `model` has become the run's `init`.
    is_init = arguments.get("model") == config.init and "init" not in arguments
    refuse_idle(
        {k: v for k, v in arguments.items() if k != "model" or not is_init}, config, kind, start
    )
    if is_new and config.lora.rank and config.lora.targets and not start.adapter:
        with torch.device("meta"):
            check_targets(load_backbone(network)[0], config.lora)
    if config.engine == "vllm":
        _check_vllm(config, kind)
    return start, network


def _check_vllm(config: Config, kind: Kind) -> None:
    if config.format != "chat":
        raise UserError("engine=vllm cannot follow a sketch's template, so it needs format=chat.")
    if config.precision == "fp32":
        raise UserError("engine=vllm runs adapters in bf16, so it cannot have precision=fp32.")
    with torch.device("meta"):
        check_adapter(TASKS[kind].build_model(config, Manifest(**PLAIN)).story_model)
