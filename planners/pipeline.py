"""What BPOT and GraphPlan share as loaded models: the steps from requests to stories.

`prepare` checks requests and `generate` decodes them. They are separate so that a server can refuse
each request alone, and then decode many in one batch.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import chain, islice
from typing import Any

import torch

from basics.batches import batches
from basics.errors import UserError
from basics.seeds import derive
from planners.best_of import merit, with_delivered_order
from planners.critic.model import load_critic
from planners.decoding import PrefixCache
from planners.models.manifest import Manifest
from planners.request import GenerationRequest
from planners.results import Generation
from stories.story import Story

AT_ONCE = 64
"""How many stories are written with one cache, which keeps every token that it has read."""


class StoryPipeline(ABC):
    """Plans a story for a text, and then writes it.

    For one text, `plan` and `write` return one result, and for a list of texts a list. With `n`,
    each result is a list of `n` alternatives. With a `seed`, a result does not depend on the other
    texts. `planners.request` describes all the options.
    """

    manifest: Manifest
    device: torch.device | str
    critic: str | None = None
    """The critic that `best_of` uses, if not the default: a bundled one's name, or a file."""

    def plan(self, text: str | Sequence[str], *, n: int | None = None, **options: Any) -> Any:
        """The `Sketch` or `Plan` that `write` would follow."""
        results = self.write_with_plans(text, plan_only=True, n=n, **options)
        return _nested([result.plan for result in results], text, n)

    def write(
        self,
        text: str | Sequence[str],
        plan: Any = None,
        *,
        n: int | None = None,
        seed: int | None = None,
        story_temperature: float | None = None,
        **options: Any,
    ) -> Any:
        """A `Story`. An opening comes back verbatim as its first sentence.

        Args:
            text: The opening sentence, prompt or title, whichever the model was trained on.
            plan: A plan to follow, or one for each text. Its `None` entries are filled in.
            story_temperature: How freely the sentences are worded; 0 is greedy. A model with a
                plan is greedy by default, and one without samples at 0.7.
        """
        options |= {"n": n, "seed": seed, "story_temperature": story_temperature}
        results = self.write_with_plans(text, plan, **options)
        for warning in filter(None, (result.warning for result in results if plan is None)):
            warnings.warn(warning, stacklevel=2)
        return _nested([result.story for result in results], text, n)

    def write_with_plans(self, text: Any, plan: Any = None, **options: Any) -> list[Generation]:
        """Like `write`, but returns one flat list in which each story comes with its plan."""
        texts = [text] if isinstance(text, str) or not isinstance(text, Sequence) else text
        plans = plan if isinstance(plan, list | tuple) else [plan] * len(texts)
        if len(plans) != len(texts):
            raise UserError(f"There are {len(plans)} plans for {len(texts)} texts.")
        pairs = zip(texts, plans, strict=True)
        requests = [GenerationRequest.parse(self.manifest.kind, *pair, **options) for pair in pairs]
        if warning := self.input_warning(requests):
            warnings.warn(warning, stacklevel=3)
        return self.generate(self.prepare(requests))

    def input_warning(self, requests: Sequence[GenerationRequest]) -> str | None:
        """What to tell a user whose text is not of the kind that the model was trained on."""
        return None

    def prepare(self, requests: Sequence[GenerationRequest]) -> list[GenerationRequest]:
        """Check requests that share their options, and return one with a `plan` for each story."""
        if any(request.best_of and not request.plan_only for request in requests):
            load_critic(self.critic, str(self.device))
        prepared = iter(self._prepare(requests))
        return [one.replace(rivals=list(islice(prepared, one.candidates - 1))) for one in prepared]

    def generate(self, requests: Sequence[GenerationRequest]) -> list[Generation]:
        """Decode prepared requests as one batch. Their options may differ."""
        rows = [each for request in requests for each in request.with_rivals()]
        results = chain.from_iterable(map(self._generate, batches(rows, AT_ONCE)))
        return [self.choose(each, list(islice(results, 1 + len(each.rivals)))) for each in requests]

    def choose(self, request: GenerationRequest, results: Sequence[Generation]) -> Generation:
        """Check what was written for a request and for its rivals, and return the best."""
        stories = [result.story for result in results if result.story]
        if not any(request.best_of or story.flashbacks for story in stories):
            return results[0]
        stories, best = with_delivered_order(stories), 0
        if request.best_of:
            ratings = load_critic(self.critic, str(self.device)).rate(stories)
            for story, rating in zip(stories, ratings, strict=True):
                story.critic = round(rating.critic, 4)
            used = map(self._verbs_used, request.with_rivals(), stories)
            merits = list(map(merit, stories, used))
            best = merits.index(max(merits))
        if request.listener and request.rivals:
            request.listener.on_plan(results[best].plan)
            request.listener.on_sentences(stories[best].sentences)
        return Generation(stories[best], results[best].plan)

    @abstractmethod
    def _prepare(self, requests: Sequence[GenerationRequest]) -> list[GenerationRequest]:
        """A request with a `plan` for each of those that the requests `split` into."""

    def _generate(self, requests: Sequence[GenerationRequest]) -> list[Generation]:
        cache = PrefixCache()
        plans, to_write = self._finish_plans(requests, cache), []
        for request, plan in zip(requests, plans, strict=True):
            if request.listener:
                request.listener.on_plan(plan)
            if not request.plan_only:
                to_write.append(request.replace(plan=plan, seed=derive(request.seed, "story")))
        stories = iter(self._write(to_write, cache) if to_write else ())
        return [
            Generation(None if request.plan_only else next(stories), plan)
            for request, plan in zip(requests, plans, strict=True)
        ]

    def _finish_plans(self, requests: Sequence[GenerationRequest], cache: PrefixCache) -> list[Any]:
        return [request.plan for request in requests]

    @abstractmethod
    def _write(self, requests: Sequence[GenerationRequest], cache: PrefixCache) -> list[Story]: ...

    @abstractmethod
    def _verbs_used(self, request: GenerationRequest, story: Story) -> list[bool]: ...


def _nested(results: list[Any], text: str | Sequence[str], n: int | None) -> Any:
    if n is not None:
        results = batches(results, n)
    return results[0] if isinstance(text, str) else results
