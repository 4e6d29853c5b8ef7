"""A trained BPOT model, as `analepsis.load` returns it."""

from collections.abc import Mapping, Sequence
from typing import Any

from planners import asking
from planners.bpot.commissions import commission, plan_all, write_all
from planners.bpot.model import Bpot
from planners.models.manifest import Manifest
from stories.story import Sketch, Story


class BpotWriter:
    """Plans a sketch for an opening sentence or a prompt, and writes the story from it.

    Given one text, a method returns one result; given a list, a list. With `n`, each result is a
    list of `n` alternatives. With a `seed`, a result does not depend on the other texts.
    """

    def __init__(self, model: Bpot) -> None:
        self._model = model

    @property
    def manifest(self) -> Manifest:
        return self._model.manifest

    def plan(self, text: str | Sequence[str], *, n: int | None = None, **options: Any) -> Any:
        """The `Sketch` that `write` would follow.

        Args:
            text: The opening sentence, or the prompt if the model was trained on prompts.
            order: When each event happens relative to the next; `after` makes that a flashback.
            flashbacks: Or the sentences, counted from 1, that are to be flashbacks.
            length: The number of sentences, an opening included.
            events: Events to pin, with `None` where the model fills in; `length` may add more.
            sentences: The story so far, which is kept verbatim and continued.
            banned_words: Words or phrases that are not to be written, in any case.
            temperature: How freely events are sampled: 0.7 by default, and 0 is greedy.
            top_k, top_p: Sample only among so many tokens, or so much of the probability.
            beams: Search where the temperature is 0, which it then is by default.
            seed: Fixes the result.
            graph: A GraphPlan model or its folder, which picks the best of several sketches.
        """
        commissions = commission(self._model, text, n=n, story_temperature=None, **options)
        return asking.shaped(plan_all(self._model, commissions), text, n)

    def write(
        self,
        text: str | Sequence[str],
        plan: Sketch | Mapping[str, Any] | Sequence[Sketch] | None = None,
        *,
        n: int | None = None,
        story_temperature: float = 0.0,
        **options: Any,
    ) -> Any:
        """A `Story`. An opening comes back verbatim as its first sentence.

        Args:
            plan: A sketch to follow, or one for each text. Events that are `None` are filled in.
            story_temperature: How freely the sentences are worded; 0 is greedy.
            options: The other arguments of `plan`.
        """
        written = self.write_with_plans(
            text, plan, n=n, story_temperature=story_temperature, **options
        )
        return asking.shaped([story for story, _ in written], text, n)

    def write_with_plans(self, *arguments: Any, **options: Any) -> list[tuple[Story, Sketch]]:
        """As `write`, but one flat list of each story with its plan."""
        commissions = commission(self._model, *arguments, **options)
        sketches = plan_all(self._model, commissions)
        return list(zip(write_all(self._model, commissions, sketches), sketches, strict=True))
