"""What the decoder takes for each sequence, and what the network takes in each step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from planners.constraints import Span
from planners.models.vocabulary import Vocabulary
from planners.request import GenerationRequest
from planners.sequences import Output
from stories.metrics.text import main_verb
from stories.story import letters

MAX_TEMPERATURE = 1e6
"""Sampling is uniform at this temperature, and a higher one could overflow."""


@dataclass(frozen=True)
class SamplingParams:
    """How tokens are chosen: by sampling, or at temperature 0 by greedy or beam search."""

    temperature: float = 0.0
    top_k: int | None = None
    top_p: float = 1.0
    beams: int = 1

    @property
    def width(self) -> int:
        """How many hypotheses are kept."""
        return 1 if self.temperature else self.beams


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
    """Called with the output so far, whenever a span is finished."""
    is_cancelled: Callable[[], bool] | None = None
    """Once this returns true, the remaining spans are closed without running the network."""

    def with_options(
        self,
        request: GenerationRequest,
        temperature: float | None,
        vocabulary: Vocabulary,
        read: Callable[[Output], list[str]] | None = None,
    ) -> Self:
        """Apply a request's options. With `read`, its listener is told each finished sentence."""
        temperature, listener = min(temperature or 0.0, MAX_TEMPERATURE), request.listener
        return replace(
            self,
            sampling=SamplingParams(temperature, request.top_k, request.top_p, request.beams),
            seed=request.seed,
            bans=vocabulary.bans(request.banned_words),
            said=None if request.said is None else frozenset(map(letters, request.said)),
            used_verbs=[vocabulary.encode(v)[0] for v in map(main_verb, request.used_verbs) if v],
            on_span=(lambda out: listener.on_sentences(read(out))) if listener and read else None,
            is_cancelled=listener.is_cancelled if listener else None,
        )


class StepInput(NamedTuple):
    """One row of the batch in one forward pass."""

    parent: int
    """The runner's row that it continues: one of the previous step, or one that was added."""
    tokens: Sequence[int]
    """All its output so far."""
    draft: Sequence[int] = ()
    """A guess at the next tokens. The network returns one more row of logits for each."""
