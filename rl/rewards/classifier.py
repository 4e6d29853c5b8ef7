"""A Hugging Face text classifier or reward model as a reward."""

import math
from collections.abc import Sequence
from functools import cache, partial
from statistics import fmean

import torch
import transformers

from basics.batches import batches
from basics.downloads import cached_first
from basics.errors import UserError, excerpt, first_line
from planners.models.backbones import find_device, load_tokenizer, positions
from rl.rewards.batch import RewardBatch

MARGIN = 16
"""Positions left for special tokens, and for a window that gains tokens as text of its own."""


class Classifier:
    """Pays the probability of a label, or the raw score of a model that has only one."""

    def __init__(self, name: str, label: str | None, device: str) -> None:
        self.pipeline = _pipeline(name, find_device(device))
        self.labels = labels = list(self.pipeline.model.config.id2label.values())
        if label is None and len(labels) > 2:
            raise UserError(f"{name} has the labels {', '.join(labels)}. Choose one with `label`.")
        if label not in (None, *labels):
            raise UserError(f"{name} has no label {excerpt(label)}, only {', '.join(labels)}.")
        self.label = label or labels[-1]

    def __call__(self, batch: RewardBatch) -> list[float]:
        """A story that is longer than the model's context gets the mean of its windows."""
        windows = [self._windows(story.text) for story in batch.stories]
        results = self.pipeline(
            [window for own in windows for window in own],
            top_k=None,
            batch_size=16 if self.pipeline.tokenizer.pad_token else 1,
            function_to_apply="none" if len(self.labels) == 1 else None,
        )
        scores = (e["score"] for own in results for e in own if e["label"] == self.label)
        return [fmean(next(scores) for _ in own) for own in windows]

    def _windows(self, text: str) -> Sequence[str]:
        """They are about equally long, so that each part of the story counts alike."""
        tokenizer = self.pipeline.tokenizer
        room = min(tokenizer.model_max_length, positions(self.pipeline.model)) - MARGIN
        spans = tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        if len(spans := spans["offset_mapping"]) <= room:
            return [text]
        size = math.ceil(len(spans) / math.ceil(len(spans) / room))
        return [text[window[0][0] : window[-1][1]] for window in batches(spans, size)]


@cache
def _pipeline(name: str, device: torch.device) -> transformers.Pipeline:
    kind = transformers.AutoModelForSequenceClassification
    try:
        model, loaded = cached_first(partial(kind.from_pretrained, name, output_loading_info=True))
        tokenizer = cached_first(partial(load_tokenizer, name))
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot load the classifier {name}: {first_line(error)}") from error
    if loaded["missing_keys"]:
        raise UserError(f"{name} is not a trained text classifier.")
    return transformers.pipeline("text-classification", model, tokenizer=tokenizer, device=device)
