"""What the decoder is asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from planners.constraints import Slot
from planners.sequences import Output


@dataclass(frozen=True)
class Strategy:
    """How tokens are chosen: sampled above temperature 0, and searched for at it."""

    temperature: float = 0.0
    top_k: int | None = None
    top_p: float = 1.0
    beams: int = 1

    @property
    def width(self) -> int:
        """How many hypotheses are kept."""
        return 1 if self.temperature else self.beams


GREEDY = Strategy()


@dataclass(frozen=True)
class Request:
    source: Sequence[int]
    template: Sequence[Slot]
    max_tokens: int
    strategy: Strategy = GREEDY
    seed: int = 0
    """Each request has its own random stream, so its batch does not change its output."""
    bans: Callable[[Sequence[int]], bool] | None = None
    """Whether an open slot may not begin with these tokens."""
    on_slot: Callable[[Output], None] | None = None
    """Called with the output so far, whenever more of its slots are settled."""
    abandoned: Callable[[], bool] | None = None
    """Once this is true, the slots that are left are closed without asking the network."""


class Feed(NamedTuple):
    """A row's part in one step of the network."""

    parent: int
    """The row of the last step that it continues; at first, its source."""
    tokens: Sequence[int]
    """All its output so far."""
    draft: Sequence[int] = ()
    """A guess at what comes next. Each token of it earns one more row of logits."""
