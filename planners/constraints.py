"""What the decoder may write: a template of spans, and the tokens allowed at each step.

The network only ever chooses between more text and ending the span. The markup that closes a span
comes from the template, so any checkpoint gives exactly the structure asked for.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Literal, Self

import torch
from torch import Tensor

from planners.models.vocabulary import Vocabulary
from stories.sentences import ends_sentence
from stories.story import squeeze

_STOPPED = re.compile(r"""[.!?…]["')\]]*$""")


@dataclass(frozen=True)
class Span:
    """One part of a template: a stretch of given or open text, and the token that closes it."""

    closer: int
    segment: int
    """The event or sentence that it belongs to; -1 for none."""
    given: Sequence[int] | None = None
    kind: Literal["optional", "words", "sentence", "reply"] = "optional"
    max_tokens: int = 0
    greedy: bool = False
    fresh: bool = False
    """Whether it must avoid the verbs of the last few spans that have this set."""
    closers: Sequence[int] = ()
    """If any are given, the likeliest of them replaces `closer`. Beam search ignores them."""
    hint: Sequence[int] = ()
    """Tokens that its text will probably hold, in this order. They only make decoding faster."""
    stops: bool = True
    """Whether it has to end where a sentence ends."""
    is_cue: bool = False
    """Whether it only prompts the next span. A beam's score leaves such given text out."""

    @property
    def least_tokens(self) -> int:
        """The fewest tokens that the span needs, including its closer."""
        # A first word can take two tokens. A given span never counts for less than an open one.
        return max(len(self.given or ()), 0 if self.kind == "optional" else 2) + 1


class Rule(IntEnum):
    """Which actions a position allows."""

    NO_CHOICE = 0
    TEXT_OR_END = 1
    TEXT = 2
    WORD = 3
    AFTER_STOP = 4
    AFTER_QUOTED_STOP = 5


def rule_after(text: str, length: int, span: Span) -> Rule:
    """The rule for the next token of a span that holds `text`, in `length` tokens, so far."""
    if span.kind == "reply":
        return Rule.TEXT_OR_END
    if span.kind != "optional" and not _has_word(text):
        # One token may come before the first word: a quotation mark, or T5's lone space.
        return Rule.WORD if length else Rule.TEXT
    if span.stops and ends_sentence(text):
        return Rule.AFTER_STOP if text[-1] in ".!?" else Rule.AFTER_QUOTED_STOP
    return Rule.TEXT_OR_END


@dataclass(frozen=True)
class Actions:
    """The policy's choices. The sampler and the learner both take their probabilities from here."""

    allowed: Tensor
    """[rule, token]"""
    enders: Tensor
    """The tokens whose summed probability is that of ending a span."""
    end: int
    """The token that stands for that action."""
    pieces: Sequence[str]
    stops: Sequence[Sequence[int]] = ()
    """Stops, each with the tokens that are it and a line break. Those count as the stop alone."""

    @classmethod
    def of(cls, vocabulary: Vocabulary, size: int, device: torch.device) -> Self:
        pieces = vocabulary.pieces + [""] * (size - len(vocabulary.pieces))
        text = torch.tensor([bool(p) and p.isprintable() for p in pieces])
        word = torch.tensor([_has_word(p) for p in pieces])
        # After a full stop only what is attached to it may follow ("3.50"), never a new sentence.
        attached = torch.tensor([not p.startswith(" ") for p in pieces])
        lower = torch.tensor([p[1:2].islower() for p in pieces])
        end = torch.arange(size) == vocabulary.eos
        allowed = {
            Rule.NO_CHOICE: torch.ones_like(end),
            Rule.TEXT_OR_END: text | end,
            Rule.TEXT: text,
            Rule.WORD: text & word,
            Rule.AFTER_STOP: text & attached | end,
            Rule.AFTER_QUOTED_STOP: text & (attached | lower) | end,
        }
        enders = torch.tensor([vocabulary.eos, *vocabulary.markup.values()], device=device)
        by_rule = torch.stack([allowed[rule] for rule in Rule]).to(device)
        return cls(by_rule, enders, vocabulary.eos, pieces, vocabulary.stops_with_breaks)

    @classmethod
    def free(
        cls, vocabulary: Vocabulary, ends: Sequence[int], size: int, device: torch.device
    ) -> Self:
        """Any token is text, but for those that end a reply."""
        allowed = torch.ones(len(Rule), size, dtype=torch.bool, device=device)
        allowed[:, list(ends[1:])] = False
        pieces = vocabulary.pieces + [""] * (size - len(vocabulary.pieces))
        return cls(allowed, torch.tensor(ends, device=device), ends[0], pieces)

    def is_text(self, tokens: Tensor) -> Tensor:
        return ~torch.isin(tokens, self.enders)

    def taken(self, tokens: Tensor) -> Tensor:
        """The action behind each token of a decoded output."""
        return tokens.where(self.is_text(tokens), self.end)

    def log_probs(self, logits: Tensor, rules: Tensor, temperature: Tensor | float) -> Tensor:
        """Turn logits [position, token] into each action's log-probability under its rule."""
        scores, (tokens, padding) = logits.float() / temperature, self._merged
        scores[:, tokens[:, 0]] = (scores[:, tokens] + padding).logsumexp(-1)
        if self._forbids:
            scores = scores.where(self.allowed[rules], -torch.inf)
        return scores.log_softmax(-1)

    def spread(self, slopes: Tensor, logits: Tensor, temperature: float) -> Tensor:
        """Turn a gradient by action into one by token, in place."""
        tokens, padding = self._merged
        shares = (logits[:, tokens].float() / temperature + padding).softmax(-1)
        shares *= slopes[:, tokens[:, :1]]
        slopes[:, tokens[:, 0]] = 0
        return slopes.index_add_(1, tokens.flatten(), shares.flatten(1))

    @cached_property
    def _merged(self) -> tuple[Tensor, Tensor]:
        """[action, token] for the actions of several tokens, and -inf where that is padded."""
        rows, device = [self.enders.tolist(), *self.stops], self.enders.device
        width = max(map(len, rows))
        tokens = torch.tensor([[*row, *[0] * (width - len(row))] for row in rows], device=device)
        padding = [[0.0] * len(row) + [-torch.inf] * (width - len(row)) for row in rows]
        return tokens, torch.tensor(padding, device=device)

    @cached_property
    def _forbids(self) -> bool:
        return not self.allowed.all()


def finished_sentence(text: str, is_cut: bool = False) -> str:
    """A decoded sentence with an end. One that the token limit cut short visibly breaks off."""
    text = squeeze(text.replace("\ufffd", ""))  # The limit can fall inside a character.
    text = re.sub(r"^[.,;:!?]+ ", "", text)  # A token may come before the first word.
    if is_cut:
        return text.rstrip(",;:. ") + "…"
    return text if has_stop(text) else text.rstrip(",;: ") + "."


def has_stop(text: str) -> bool:
    return _STOPPED.search(text) is not None


def _has_word(text: str) -> bool:
    return any(character.isalnum() for character in text)
