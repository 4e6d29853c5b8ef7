"""What GRPO needs of a model: to sample stories for an example, and to score what it sampled."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from torch import Tensor

from basics.errors import UserError
from basics.seeds import derive
from planners.bpot.model import Bpot
from planners.decoding import PrefixCache
from planners.graphplan.model import PlanWriter
from planners.request import GenerationRequest
from planners.scoring import Scores, score
from planners.sequences import Output
from rl.rewards.likelihood import sentence_losses
from rl.tasks.bpot.rollouts import Example
from stories.story import Event, Sketch, Story

SKETCH, STORY = "sketch", "story"
"""The parts of a sample."""


class Sample(NamedTuple):
    story: Story
    sketch: Sketch
    outputs: dict[str, Output]
    """The tokens of each part that the model sampled."""


class Prompt(NamedTuple):
    request: GenerationRequest
    gold: Story
    first: int
    """The index of the first sentence that the model writes."""


class Policy(Protocol):
    def prompt(self, model: Any, example: Any) -> Prompt:
        """What a supervised example asks the model to write."""

    def sample(self, model: Any, requests: Sequence[GenerationRequest]) -> list[Sample]: ...

    def score(self, model: Any, outputs: Mapping[str, Sequence[Output]]) -> dict[str, Scores]: ...

    def gold_losses(self, model: Any, gold: Story, samples: Sequence[Sample], how: Any) -> Tensor:
        """[sample, sentence]: the loss on the real story, given each sample's plan."""


class BpotPolicy:
    def prompt(self, model: Bpot, example: Example) -> Prompt:
        request = model.request_for(example.story, plan=example.known)
        return Prompt(request, example.story, model.requested_input(request).first)

    def sample(self, model: Bpot, requests: Sequence[GenerationRequest]) -> list[Sample]:
        cache, samples = PrefixCache(), []
        plans = model.plan(requests, cache)
        planned = [
            request.replace(plan=sketch, seed=derive(request.seed, STORY))
            for request, (sketch, _) in zip(requests, plans, strict=True)
        ]
        written = model.write(planned, cache)
        for request, (sketch, plan), (sentences, told) in zip(
            requests, plans, written, strict=True
        ):
            story = Story(
                prompt=None if request.input_kind == "opening" else request.text,
                sentences=sentences,
                events=[event for event in sketch.events if event] if model.plans else None,
                order=sketch.order,
            )
            outputs = {SKETCH: plan, STORY: told} if model.plans else {STORY: told}
            samples.append(Sample(story, sketch, outputs))
        return samples

    def score(self, model: Bpot, outputs: Mapping[str, Sequence[Output]]) -> dict[str, Scores]:
        if not model.plans:
            return {STORY: score(model.story_model, outputs[STORY])}
        return dict(zip((SKETCH, STORY), model.score(outputs[SKETCH], outputs[STORY]), strict=True))

    def gold_losses(self, model: Bpot, gold: Story, samples: Sequence[Sample], how: Any) -> Tensor:
        scores = model.score_stories([gold] * len(samples), [each.sketch for each in samples])
        return sentence_losses(scores, model.actions, how)


class WriterPolicy:
    """GraphPlan's writer follows the real story's phrases, since its planner is no network."""

    def prompt(self, model: PlanWriter, example: GenerationRequest) -> Prompt:
        gold = Story(title=example.text, sentences=example.sentences)
        return Prompt(example.replace(sentences=[]), gold, first=0)

    def sample(self, model: PlanWriter, requests: Sequence[GenerationRequest]) -> list[Sample]:
        samples = []
        for request, (sentences, output) in zip(requests, model.write(requests), strict=True):
            events = [Event(verb=cue or "") for cue in request.cues]
            sketch = Sketch(events=[*events], order=["vague"] * (len(events) - 1))
            story = Story(title=request.text, sentences=sentences)
            samples.append(Sample(story, sketch, {STORY: output}))
        return samples

    def score(
        self, model: PlanWriter, outputs: Mapping[str, Sequence[Output]]
    ) -> dict[str, Scores]:
        return {STORY: score(model.network, outputs[STORY])}

    def gold_losses(self, model: Any, gold: Story, samples: Sequence[Sample], how: Any) -> Tensor:
        raise UserError("GraphPlan's writer samples no plans, so there are no `sentence_losses`.")
