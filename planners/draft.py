"""One story on its way from a prompt to a text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from planners.decoding import SamplingParams
from planners.sequences import Output
from stories.prompt import Prompt
from stories.story import Sketch, Story

SKETCH, STORY = "sketch", "story"
"""The two parts of a sample, and the networks that make them."""
GREEDY = SamplingParams()


class Listener(Protocol):
    """Follows one story as it is written. The decoding thread calls it, so it must not block."""

    def on_plan(self, plan: Sketch) -> None: ...

    def on_sentences(self, so_far: list[str]) -> None: ...

    def on_text(self, so_far: str) -> None:
        """For free prose, in place of its sentences."""


@dataclass(frozen=True)
class Draft:
    prompt: Prompt
    plan: Sketch
    sentences: Sequence[str | None] = ()
    """Those that are given, with any opening. Here and in the plan, `None` is still open."""
    seed: int = 0
    planning: SamplingParams = GREEDY
    writing: SamplingParams | None = GREEDY
    """Without this, only the plan is made."""
    max_tokens: int | None = None
    """For a chat model's reply. Unset: what its context has room for."""
    events: int = 0
    """If this is set, a chat model first plans an outline of this many."""

    # The learner can score none of the following, so rollouts go without them.
    banned_words: Sequence[str] = ()
    vary_verbs: bool = False
    """Whether the sketch avoids its recent verbs, and `used_verbs`."""
    used_verbs: Sequence[str] = ()
    said: Sequence[str] | None = None
    """If this is set, no sentence may repeat one of these or another of its own."""
    window: int | None = None
    """The most events that are planned or written at once."""
    goes_on: bool = False
    """Whether the story goes on after this window of it."""
    guide: Callable[[Sketch], tuple[bool, float]] | None = None
    """Ranks several sampled sketches, of which the highest is kept."""
    listener: Listener | None = None

    def temperature(self, part: str) -> float:
        sampling = self.planning if part == SKETCH else self.writing
        return sampling.temperature if sampling else 0.0


class Sample(NamedTuple):
    plan: Sketch
    story: Story | None
    outputs: dict[str, Output]
    """The tokens of each part that was sampled."""
