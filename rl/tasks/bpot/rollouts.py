"""BPOT's rollouts: sketches decoded for examples, and stories written from the sketches."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from statistics import fmean

from basics.seeds import derive
from planners.bpot.model import Bpot
from planners.decoding import PrefixCache
from planners.sequences import Output
from stories.story import Event, Sketch, Story


@dataclass(frozen=True)
class Rollout:
    sketch: Sketch
    output: Output
    version: int
    """How many updates the weights had received when it was decoded."""
    first: int = 1
    """The index of the first sentence that is written, and not given."""
    sentences: list[str] | None = None

    @property
    def story(self) -> Story:
        events = [event for event in self.sketch.events if event]
        return Story(sentences=self.sentences or [], events=events, order=self.sketch.order)


@dataclass(frozen=True)
class Example:
    story: Story
    known: Sketch
    """What the sketch model is told: the order, and any events revealed."""
    seed: int = 0
    samples: int = 0
    """How many rollouts it needs."""
    generated: bool = False
    """Whether the story model learns from its first rollout in place of the gold sketch."""
    rollouts: list[Rollout] = field(default_factory=list)

    @property
    def training_sketch(self) -> Sketch:
        return self.rollouts[0].sketch if self.generated else self.story.sketch


def event_metrics(sampled: Iterable[Event | None]) -> dict[str, float]:
    """A policy can cheat with bland events, which contradict nothing."""
    if not (events := [event for event in sampled if event]):
        return {}
    return {
        "rollout/event_words": fmean(len(f"{e.arg0} {e.verb} {e.arg1}".split()) for e in events),
        "rollout/distinct_verbs": len({event.verb for event in events}) / len(events),
    }


def roll_out(
    model: Bpot,
    version: int,
    examples: Sequence[Example],
    temperature: float = 0.0,
    write: bool = False,
) -> list[Example]:
    """The examples with their rollouts. Stories are written only if something will read them."""
    requests = [
        model.request_for(
            example.story,
            plan=example.known,
            temperature=temperature,
            seed=derive(example.seed, k),
        )
        for example in examples
        for k in range(example.samples)
    ]
    cache = PrefixCache()
    rollouts = [
        Rollout(sketch, output, version, model.requested_input(request).first)
        for request, (sketch, output) in zip(requests, model.plan(requests, cache), strict=True)
    ]
    if write:
        planned = [q.replace(plan=r.sketch) for q, r in zip(requests, rollouts, strict=True)]
        stories = model.write(planned, cache)
        rollouts = [replace(r, sentences=s) for r, (s, _) in zip(rollouts, stories, strict=True)]
    remaining = iter(rollouts)
    return [replace(e, rollouts=list(islice(remaining, e.samples))) for e in examples]
