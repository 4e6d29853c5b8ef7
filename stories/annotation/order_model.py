"""The paper's order protocol: three classifiers that differ by seed, and their unanimous vote.

The paper's classifier is ECONET, which is given the two event triggers. Here it is any encoder,
fine-tuned on your labelled records, which reads the two sentences.
"""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from torch.nn.functional import cross_entropy
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    get_linear_schedule_with_warmup,
)

from basics.batches import batches
from basics.errors import UserError, excerpt, first_line
from basics.files import check_vacant, new_folder, read_versioned, write_text
from basics.terminal import say
from stories.story import ORDERS, Order, Story

FORMAT = 1
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SEEDS = (0, 1, 2)
MAX_TOKENS = 128
TRAINING_BATCH, LABELLING_BATCH = 16, 64

SentencePair = tuple[str, str]

transformers.logging.disable_progress_bar()


@dataclass(frozen=True)
class OrderModel:
    tokenizer: Any
    voters: list[torch.nn.Module]

    @torch.inference_mode()
    def label(self, sentences: Sequence[str]) -> list[Order]:
        """Label one story. Batching it with others would let their padding tip a close vote."""
        labels = []
        for pairs in batches(list(pairwise(sentences)), LABELLING_BATCH):
            inputs = _encode(self.tokenizer, pairs)
            votes = torch.stack([voter(**inputs).logits.argmax(-1) for voter in self.voters])
            labels += [unanimous(ORDERS[vote] for vote in pair) for pair in votes.T.tolist()]
        return labels


def unanimous(votes: Iterable[Order]) -> Order:
    first, *others = set(votes)
    return "vague" if others else first


def train(
    stories: Iterable[Story],
    out: Path,
    encoder: str = ENCODER,
    *,
    epochs: int = 3,
    learning_rate: float = 1e-4,
) -> Path:
    """Fine-tune `encoder` with each seed on the stories that have `order`, and write `out`."""
    check_vacant(out)
    if epochs < 1 or not learning_rate > 0:
        raise UserError("The epochs and the learning rate must be above zero.")
    labelled = [story for story in stories if story.order]
    pairs = [pair for story in labelled for pair in pairwise(story.sentences)]
    labels = [label for story in labelled for label in story.order or []]
    if len(set(labels)) < 2:
        raise UserError(
            "An order model learns from records with an `order` field, and needs at least two of "
            f"before, after and vague among them; these have {len(set(labels))}."
        )
    targets = torch.tensor([ORDERS.index(label) for label in labels])
    tokenizer = _open(AutoTokenizer, encoder)
    with new_folder(out) as folder, torch.random.fork_rng(devices=[]):
        for seed in SEEDS:
            torch.manual_seed(seed)
            voter = _new_voter(encoder)
            loss = _fit(voter, tokenizer, pairs, targets, epochs, learning_rate)
            say(f"Seed {seed}: loss {loss:.3f} in the last epoch.")
            voter.save_pretrained(folder / f"seed-{seed}")
        tokenizer.save_pretrained(folder / "tokenizer")
        manifest = {
            "format": FORMAT,
            "kind": "order",
            "encoder": encoder,
            "epochs": epochs,
            "batch_size": TRAINING_BATCH,
            "learning_rate": learning_rate,
            "pairs": {order: labels.count(order) for order in ORDERS},
        }
        write_text(folder / "manifest.json", json.dumps(manifest, indent=2) + "\n")
    return out


@cache
def load(folder: Path) -> OrderModel:
    """Load the model that `train` wrote. Each process does so only once."""
    fix = "Give the folder that `analepsis train-order` wrote."
    if not (manifest := folder / "manifest.json").is_file():
        raise UserError(f"{folder} is not an order model, since it has no manifest.json. {fix}")
    if (kind := read_versioned(manifest, FORMAT).get("kind")) != "order":
        raise UserError(f"{folder} is not an order model, but of kind {excerpt(kind)}. {fix}")
    voters = [
        _open(AutoModelForSequenceClassification, folder / f"seed-{seed}", use_safetensors=True)
        for seed in SEEDS
    ]
    return OrderModel(_open(AutoTokenizer, folder / "tokenizer"), voters)


def _fit(
    voter: torch.nn.Module,
    tokenizer: Any,
    pairs: list[SentencePair],
    targets: torch.Tensor,
    epochs: int,
    learning_rate: float,
) -> float:
    """Train in place, and return the last epoch's mean loss."""
    steps = epochs * math.ceil(len(pairs) / TRAINING_BATCH)
    optimizer = torch.optim.AdamW(voter.parameters(), lr=learning_rate)
    schedule = get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
    # Most pairs are `before`, so without class weights a small corpus teaches only that label.
    weights = targets.bincount(minlength=len(ORDERS)).clamp(min=1).rsqrt()
    voter.train()
    for _ in range(epochs):
        losses = []
        for batch in torch.randperm(len(pairs)).split(TRAINING_BATCH):
            logits = voter(**_encode(tokenizer, [pairs[index] for index in batch])).logits
            loss = cross_entropy(logits, targets[batch], weights)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(voter.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            losses.append(loss.item())
    return sum(losses) / len(losses)


def _new_voter(encoder: str) -> Any:
    voter = _open(
        AutoModelForSequenceClassification,
        encoder,
        id2label=dict(enumerate(ORDERS)),
        label2id={order: index for index, order in enumerate(ORDERS)},
        ignore_mismatched_sizes=True,
    )
    # Embeddings are half of a small encoder's weights, and a few thousand pairs cannot train them.
    voter.get_input_embeddings().requires_grad_(False)
    return voter


def _encode(tokenizer: Any, pairs: Sequence[SentencePair]) -> Any:
    firsts, seconds = map(list, zip(*pairs, strict=True))
    return tokenizer(
        firsts,
        seconds,
        padding=True,
        truncation=True,
        max_length=MAX_TOKENS,
        split_special_tokens=True,
        return_tensors="pt",
    )


def _open(auto_class: Any, source: str | Path, **options: Any) -> Any:
    if isinstance(source, Path) and not source.is_dir():
        raise UserError(f"The order model lacks {source}. Copy it whole, or train it again.")
    try:
        return auto_class.from_pretrained(source, **options)
    except (OSError, ValueError, SafetensorError) as error:
        reason = first_line(error)
        raise UserError(f"Could not load {source}; check its name and files. {reason}") from None
