"""The two small networks behind `align`: a sentence encoder, and a model of entailment."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import normalize

from basics.batches import token_slices
from basics.devices import has_bf16
from basics.downloads import cached_first
from basics.errors import UserError, first_line
from basics.waiting import check_interrupt

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
ENTAILER = "cross-encoder/nli-MiniLM2-L6-H768"
TUNING = Path(__file__).with_name("entailer.safetensors")
"""Low-rank changes to `ENTAILER`, which `experiments/entailer.py` learns from the prose sample."""
MOST_TOKENS, BATCH_TOKENS = 384, 2048

transformers.logging.disable_progress_bar()


class Encoder:
    def __init__(self, name: str, device: str) -> None:
        self.tokenizer, self.network = _load(name, transformers.AutoModel, device)

    @torch.no_grad()
    def __call__(self, texts: Sequence[str]) -> Tensor:
        """A unit vector for each text."""

        def pooled(inputs: Any) -> Tensor:
            return (self.network(**inputs)[0] * inputs["attention_mask"][..., None]).sum(1)

        return normalize(_in_batches(self.tokenizer, [texts], pooled, self.network.device))


class Entailer:
    def __init__(self, name: str | None, device: str) -> None:
        kind = transformers.AutoModelForSequenceClassification
        self.tokenizer, self.network = _load(name or ENTAILER, kind, device)
        labels = self.network.config.id2label
        is_entailed = [labels[n].lower().startswith("entail") for n in range(len(labels))]
        if sum(is_entailed) != 1 or len(labels) < 2:
            raise UserError(f"{name} is no model of entailment: it has no label of that name.")
        self._signs = torch.tensor([1.0 if own else 1 / (1 - len(labels)) for own in is_entailed])
        if name is None:
            for layer, change in _changes(load_file(TUNING)):
                self.network.get_submodule(layer).weight.data += change.to(device)
        if has_bf16(self.network.device):  # Several times as fast, and most of `align`'s work.
            self.network.bfloat16()

    @torch.no_grad()
    def __call__(self, passages: Sequence[str], events: Sequence[str]) -> Tensor:
        """The log-odds that each passage tells its event."""
        return _in_batches(self.tokenizer, [passages, events], self.log_odds, self.network.device)

    def log_odds(self, inputs: Any) -> Tensor:
        """The logit of entailment, less the mean of the others."""
        return self.network(**inputs).logits.float() @ self._signs.to(self.network.device)


def _changes(factors: dict[str, Tensor]) -> Iterator[tuple[str, Tensor]]:
    for layer in (name.removesuffix(".up") for name in factors if name.endswith(".up")):
        yield layer, factors[f"{layer}.up"].float() @ factors[f"{layer}.down"].float()


def _in_batches(
    tokenizer: Any, texts: list[Sequence[str]], run: Callable[[Any], Tensor], device: torch.device
) -> Tensor:
    """Texts of about one length share a batch, so that little of it is padding."""
    options = {"truncation": True, "max_length": MOST_TOKENS, "split_special_tokens": True}
    encoded = tokenizer(*map(list, texts), **options)
    sizes = list(map(len, encoded["input_ids"]))
    order, found = sorted(range(len(sizes)), key=sizes.__getitem__), []
    for few in token_slices(sorted(sizes), BATCH_TOKENS):
        check_interrupt()
        rows = {name: [column[at] for at in order[few]] for name, column in encoded.items()}
        found.append(run(tokenizer.pad(rows, return_tensors="pt", verbose=False).to(device)).cpu())
    return torch.cat(found)[torch.tensor(order).argsort()].float()


def _load(name: str, kind: Any, device: str) -> tuple[Any, Any]:
    def load(**source: Any) -> tuple[Any, Any]:
        # Without `adapter_kwargs`, transformers asks the Hub for an adapter even when told not to.
        network = kind.from_pretrained(name, dtype=torch.float32, adapter_kwargs=source, **source)
        return transformers.AutoTokenizer.from_pretrained(name, **source), network.to(device)

    try:
        return cached_first(load)
    except (OSError, ValueError, SafetensorError) as error:
        raise UserError(
            f"Cannot load {name!r}, which compares texts: {first_line(error)}"
        ) from error
