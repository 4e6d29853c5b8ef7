"""Rewards from outside: a user's function, in our form or TRL's, and a Hugging Face classifier."""

import inspect
import sys
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from basics.errors import UserError, excerpt
from planners.models.backbones import cached_first, find_device, load_tokenizer
from rl.rewards.batch import RewardBatch


def imported(path: str) -> Callable[..., Any]:
    """`package.module:function`, installed or under the working folder."""
    module, _, name = path.rpartition(":" if ":" in path else ".")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        function = getattr(import_module(module.removesuffix(".py")), name)
    except Exception as error:  # Importing runs the user's code, which can raise anything.
        raise UserError(
            f"Cannot import the reward {path}: {type(error).__name__}: {error}. "
            "Its module must be installed, or lie under the working folder."
        ) from error
    if not callable(function):
        raise UserError(f"The reward {path} is {excerpt(function)}, not a function.")
    return function


def takes_completions(function: Callable[..., Any]) -> bool:
    """Whether a function is written for TRL, which passes its arguments by name."""
    try:
        return "completions" in inspect.signature(function).parameters
    except ValueError:  # Some built-in functions have no signature.
        return False


def call_as_trl(function: Callable[..., Any], batch: RewardBatch) -> list[Any]:
    """A completion leaves out the opening. As in TRL, a result of `None` means no opinion."""
    firsts = batch.mask.int().argmax(1).tolist()
    told = zip(batch.stories, firsts, strict=True)
    offered = {
        "prompts": batch.inputs,
        "completions": [" ".join(story.sentences[first:]) for story, first in told],
        "stories": batch.stories,
        "sketches": batch.sketches,
        "gold": batch.gold,
    }
    taken = inspect.signature(function).parameters
    takes_all = any(each.kind is each.VAR_KEYWORD for each in taken.values())
    values = function(**{name: v for name, v in offered.items() if takes_all or name in taken})
    return [0 if value is None else value for value in values]


def classify(name: str, label: str | None, device: str, batch: RewardBatch) -> list[float]:
    """The probability of the label, or the raw score of a reward model that has only one."""
    classifier = _classifier(name, find_device(device))
    labels = list(classifier.model.config.id2label.values())
    if label not in (None, *labels):
        raise UserError(f"{name} has no label {excerpt(label)}, only {', '.join(labels)}.")
    results = classifier(
        [story.text for story in batch.stories],
        top_k=None,
        truncation=True,
        batch_size=16 if classifier.tokenizer.pad_token else 1,
        function_to_apply="none" if len(labels) == 1 else None,
    )
    wanted = label or labels[-1]
    return [next(each["score"] for each in own if each["label"] == wanted) for own in results]


@cache
def _classifier(name: str, device: torch.device) -> Any:
    import transformers

    kind = transformers.AutoModelForSequenceClassification
    model, loaded = cached_first(partial(kind.from_pretrained, name, output_loading_info=True))
    if loaded["missing_keys"]:
        raise UserError(f"{name} is not a trained text classifier.")
    tokenizer = cached_first(partial(load_tokenizer, name))
    return transformers.pipeline("text-classification", model, tokenizer=tokenizer, device=device)
