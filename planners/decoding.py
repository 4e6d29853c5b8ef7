"""The one decoder: rollouts, validation and generation all fill their templates here.

It ignores a checkpoint's generation settings. BART-base's would force four beams and ban repeated
trigrams, which no sketch can satisfy.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from planners.backbones import Network, is_causal
from planners.constraints import Actions, Rule, Slot, rule_after
from planners.sequences import Output, padded, present
from stories.metrics import main_verb

BATCH_SIZE = 64
FRESH_SLOTS = 4


@dataclass(frozen=True)
class Request:
    source: Sequence[int]
    template: Sequence[Slot]
    max_tokens: int
    temperature: float = 0.0
    """0 is greedy."""
    seed: int = 0
    """Each request has its own random stream, so its batch does not change its output."""


@torch.no_grad()
def decode(network: Network, actions: Actions, requests: Sequence[Request]) -> list[Output]:
    assert not network.training, "decode without dropout"
    rows = [_Row(request, actions) for request in requests]
    for start in range(0, len(rows), BATCH_SIZE):
        _fill(network, actions, rows[start : start + BATCH_SIZE])
    return [row.output for row in rows]


def _fill(network: Network, actions: Actions, rows: list["_Row"]) -> None:
    state = _State(network, [row.request.source for row in rows])
    while rows:
        chosen, log_probs = _choose(actions, state.logits(), rows)
        for row, action, log_prob in zip(rows, chosen.tolist(), log_probs.tolist(), strict=True):
            row.take(action, log_prob)
        unfinished = [index for index, row in enumerate(rows) if row.slots]
        rows = [rows[index] for index in unfinished]
        state.advance(unfinished, [row.output.tokens[-1] for row in rows])


def _choose(actions: Actions, logits: Tensor, rows: list["_Row"]) -> tuple[Tensor, Tensor]:
    """Each row's action and its log-probability."""
    device = logits.device
    for index, row in enumerate(rows):
        if row.slots[0].fresh:
            logits[index, [token for verbs in row.recent for token in verbs]] = -torch.inf
    rules = torch.tensor([row.rule for row in rows], device=device)
    temperature = torch.tensor([[row.temperature] for row in rows], device=device)
    log_probs = actions.log_probs(logits, rules, temperature.where(temperature > 0, 1.0))
    # Gumbel noise. Inverting the cumulative distribution is cheaper, but so sensitive to rounding
    # that a row's sample would sometimes depend on its batch.
    keys = log_probs.clone()
    for key, row in zip(keys, rows, strict=True):
        if row.temperature and row.rule is not Rule.NO_CHOICE:
            key -= torch.rand(len(key), generator=row.random, device=device).log_().neg_().log_()
    chosen = keys.argmax(-1, keepdim=True)
    return chosen[:, 0], log_probs.gather(-1, chosen)[:, 0]


class _Row:
    """One request's walk through its template."""

    def __init__(self, request: Request, actions: Actions) -> None:
        self.request, self.actions = request, actions
        self.output = Output(request.source)
        self.random = torch.Generator(actions.allowed.device).manual_seed(request.seed)
        self.slots = list(request.template)
        self.recent: deque[list[int]] = deque(maxlen=FRESH_SLOTS)
        self._open_slot()

    @property
    def temperature(self) -> float:
        return 0.0 if self.slots[0].greedy else self.request.temperature

    def take(self, action: int, log_prob: float) -> None:
        slot = self.slots[0]
        if self.rule is Rule.NO_CHOICE:
            given = slot.given or ()
            action = given[self.length] if self.length < len(given) else self.actions.end
        token = slot.closer if action == self.actions.end else action
        if self.rule is not Rule.NO_CHOICE and self.temperature:
            self.output.append(token, slot.segment, self.rule, log_prob)
        else:
            self.output.append(token, slot.segment)

        if action == self.actions.end:
            if slot.fresh:
                written, pieces = self.output.tokens[-1 - self.length : -1], self.actions.pieces
                self.recent.append([token for token in written if main_verb(pieces[token])][:1])
            del self.slots[0]
            self._open_slot()
        else:
            self.length += 1
            self.text += self.actions.pieces[token]
            self._set_rule()

    def _open_slot(self) -> None:
        self.text, self.length = "", 0
        if self.slots:
            later = sum(slot.least_tokens for slot in self.slots[1:])
            room = self.request.max_tokens - len(self.output.tokens) - later - 1
            self.limit = min(self.slots[0].max_tokens, room)
            self._set_rule()

    def _set_rule(self) -> None:
        slot = self.slots[0]
        is_open = slot.given is None and self.length < self.limit
        self.rule = rule_after(self.text, self.length, slot) if is_open else Rule.NO_CHOICE


class _State:
    """A network part-way through a batch, with its key-value cache."""

    def __init__(self, network: Network, sources: Sequence[Sequence[int]]) -> None:
        self.network, device = network, network.device
        self.cache: Any = None
        self.encoded: Tensor | None = None
        if is_causal(network):  # Padded on the left, so that all prompts end together.
            backwards = [source[::-1] for source in sources]
            self.tokens = padded(backwards, device).flip(1)
            self.mask = present(backwards, device).flip(1)
        else:
            start = network.config.decoder_start_token_id
            self.tokens = torch.full((len(sources), 1), start, device=device)
            self.mask = present(sources, device)
            self.encoded = network.get_encoder()(padded(sources, device), self.mask)[0]

    def logits(self) -> Tensor:
        inputs: dict[str, object]
        if self.encoded is None:
            places = (self.mask.cumsum(1) - 1).clamp(min=0)[:, -self.tokens.shape[1] :]
            inputs = {"input_ids": self.tokens, "position_ids": places, "logits_to_keep": 1}
        else:
            inputs = {"decoder_input_ids": self.tokens, "encoder_outputs": (self.encoded,)}
        result = self.network(**inputs, attention_mask=self.mask, cache=self.cache, use_cache=True)
        self.cache = result.cache
        return result.logits[:, -1]

    def advance(self, rows: list[int], tokens: list[int]) -> None:
        """Keep only `rows`, and feed them `tokens` next."""
        device = self.mask.device
        if rows and len(rows) < len(self.mask):
            kept = torch.tensor(rows, device=device)
            self.cache.batch_select_indices(kept)
            self.mask = self.mask[kept]
            self.encoded = None if self.encoded is None else self.encoded[kept]
        if self.encoded is None:
            self.mask = torch.nn.functional.pad(self.mask, (0, 1), value=1)
        self.tokens = torch.tensor(tokens, device=device)[:, None]
