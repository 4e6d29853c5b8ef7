"""What the decoder takes for each sequence, and what the network takes in each step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from planners.constraints import Span
from planners.sequences import Output


@dataclass(frozen=True)
class SamplingParams:
    """How tokens are chosen: by sampling, or at temperature 0 by greedy or beam search."""

    temperature: float = 0.0
    top_k: int | None = None
    top_p: float = 1.0
    beams: int = 1
    frequency_penalty: float = 0.0
    presence_penalty: float = 0.0
    """As OpenAI's: what a token's logit loses for each of its uses so far, and for having any."""
    stop: tuple[str, ...] = ()
    """A reply ends once it has one of these."""

    @property
    def width(self) -> int:
        """How many hypotheses are kept."""
        return 1 if self.temperature else self.beams

    @property
    def is_plain(self) -> bool:
        """Whether only the temperature changes the network's distribution."""
        return self.width == 1 and self == SamplingParams(self.temperature, beams=self.beams)


@dataclass(frozen=True)
class DecoderInput:
    """One sequence to decode: the tokens that the network reads, and the template to fill in."""

    source: Sequence[int]
    template: Sequence[Span]
    max_tokens: int
    sampling: SamplingParams = field(default_factory=SamplingParams)
    seed: int = 0
    """Each sequence has its own random stream, so its batch does not change its output."""
    bans: Callable[[Sequence[int]], bool] | None = None
    """Returns true if these tokens of an open span contain a banned word."""
    said: frozenset[str] | None = None
    """If this is set, each open sentence must differ in its `letters` from these and the others."""
    used_verbs: Sequence[int] = ()
    """Tokens that the spans which are `fresh` avoid, besides each other's."""
    on_span: Callable[[Output], None] | None = None
    """Called with the output so far, whenever a span is finished, or a reply grows."""
    is_cancelled: Callable[[], bool] | None = None
    """Once this returns true, the remaining spans are closed without running the network."""


class StepInput(NamedTuple):
    """One row of the batch in one forward pass."""

    parent: int
    """The runner's row that it continues: one of the previous step, or one that was added."""
    tokens: Sequence[int]
    """All its output so far."""
    draft: Sequence[int] = ()
    """A guess at the next tokens. The network returns one more row of logits for each."""
