"""What actors do for BPOT: decode sketches for examples, and stories from the sketches."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import torch

from planners.bpot.model import Bpot, Brief
from planners.sequences import Output
from stories.seeds import derive
from stories.story import Sketch, Story


@dataclass(frozen=True)
class Rollout:
    sketch: Sketch
    output: Output
    version: int
    """How many updates the weights that decoded it had had."""
    sentences: list[str] | None = None


@dataclass(frozen=True)
class Example:
    story: Story
    known: Sketch
    """What the sketch model is told: the order, and any events revealed."""
    seed: int = 0
    wanted: int = 0
    """How many rollouts it needs."""
    generated: bool = False
    """Whether the story model learns from its first rollout in place of the gold sketch."""
    rollouts: list[Rollout] = field(default_factory=list)

    @property
    def training_sketch(self) -> Sketch:
        return self.rollouts[0].sketch if self.generated else self.story.sketch


def roll_out(
    model: Bpot,
    version: int,
    examples: Sequence[Example],
    temperature: float = 0.0,
    write: bool = False,
) -> list[Example]:
    """The examples with their rollouts. Stories are written only if something will read them."""
    briefs = [
        Brief(model.input_of(example.story), example.known, temperature, derive(example.seed, k))
        for example in examples
        for k in range(example.wanted)
    ]
    rollouts = [Rollout(sketch, output, version) for sketch, output in model.plan(briefs)]
    if write:
        stories = model.write(
            [Brief(b.text, r.sketch) for b, r in zip(briefs, rollouts, strict=True)]
        )
        rollouts = [replace(r, sentences=s) for r, s in zip(rollouts, stories, strict=True)]
    remaining = iter(rollouts)
    return [replace(e, rollouts=list(islice(remaining, e.wanted))) for e in examples]


@dataclass(frozen=True)
class Trial:
    """What the model made of a validation story's input, and how likely it found the real one."""

    text: str
    rollout: Rollout
    loss: tuple[float, int]


@torch.no_grad()
def try_out(model: Bpot, version: int, examples: Sequence[Example], write: bool) -> list[Trial]:
    """Decode greedily, and score each gold story given its generated sketch."""
    trials = []
    for example in roll_out(model, version, examples, write=write):
        [rollout] = example.rollouts
        loss = model.score_stories([example.story], [rollout.sketch]).text_loss(model.actions)
        trials.append(Trial(model.input_of(example.story), rollout, loss))
    return trials
