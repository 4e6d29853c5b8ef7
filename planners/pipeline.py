"""What all loaded models share: the steps from requests to stories.

`prepare` checks requests and `generate` decodes them. They are separate so that a server can refuse
each request alone, and then decode many in one batch.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any, NamedTuple, Protocol

import torch

from basics.batches import batches
from basics.errors import UserError
from planners.best_of import merit, with_delivered_order
from planners.critic.model import load_critic
from planners.decoding import Engine, LocalEngine, SamplingParams
from planners.decoding.continuous import Account, ContinuousBatcher, SharedEngine
from planners.draft import Draft, Sample
from planners.models.manifest import Manifest
from planners.request import GenerationRequest
from planners.results import Generation, Outline, Plan
from planners.writer import Writer
from planners.writing import plan_then_write
from stories.prompt import Prompt
from stories.readers.chats import as_prompt
from stories.story import Sketch, Story

AT_ONCE = 64
"""How many stories are written with one engine, which keeps every token that it has read."""
TEMPERATURE = 0.7
"""The default for sketches, and for a writer that has none, which would loop if it were greedy.
With beam search the default is 0."""
MAX_TEMPERATURE = 1e6
"""Sampling is uniform at this temperature, and a higher one could overflow."""


class Candidate(NamedTuple):
    """One story to write. Its request has its own seed, and the plan as far as that is known."""

    request: GenerationRequest
    draft: Draft | None
    """Nothing if no network has work to do."""


class Stream(Protocol):
    def on_plan(self, plan: Sketch | Plan | Outline) -> None: ...

    def on_sentences(self, so_far: list[str]) -> None: ...

    def on_text(self, so_far: str, event: int | None = None) -> None:
        """`event` is the number of the one whose passage has grown, if that is known."""


class StoryPipeline(ABC):
    """Plans a story for a text, and then writes it.

    For one text, `plan` and `write` return one result, and for a list of texts a list. With `n`,
    each result is a list of `n` alternatives. With a `seed`, a result does not depend on the other
    texts. `planners.request` describes all the options.
    """

    manifest: Manifest
    model: Writer
    device: torch.device | str
    critic: str | None = None
    """The critic that `best_of` uses, if not the default: a bundled one's name, or a file."""

    def plan(self, text: str | Sequence[str], *, n: int | None = None, **options: Any) -> Any:
        """The `Sketch` or `Plan` that `write` would follow."""
        results = self.write_with_plans(text, plan_only=True, n=n, **options)
        return _nested([result.plan for result in results], text, n)

    def write(
        self,
        text: str | Sequence[str] = "",
        plan: Any = None,
        *,
        n: int | None = None,
        seed: int | None = None,
        story_temperature: float | None = None,
        **options: Any,
    ) -> Any:
        """A `Story`. An opening comes back verbatim as its first sentence.

        Args:
            text: The opening sentence, prompt or title, whichever the model was trained on. A chat
                model also takes a list of messages, and needs no text beside an `outline`.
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
        texts = [text] if _is_one(text) else text
        texts = [as_prompt(each) or each for each in texts]
        plans = plan if isinstance(plan, list | tuple) else [plan] * len(texts)
        if len(plans) != len(texts):
            raise UserError(f"There are {len(plans)} plans for {len(texts)} texts.")
        pairs = zip(texts, plans, strict=True)
        requests = [
            GenerationRequest.parse(self.manifest.request_kind, *pair, **options) for pair in pairs
        ]
        if warning := self.input_warning(requests):
            warnings.warn(warning, stacklevel=3)
        return self.generate(self.prepare(requests))

    def input_warning(self, requests: Sequence[GenerationRequest]) -> str | None:
        """What to tell a user whose text is not of the kind that the model was trained on."""
        return None

    def prepare(self, requests: Sequence[GenerationRequest]) -> list[list[Candidate]]:
        """Check requests that share their options, and return the candidates for each story."""
        if any(request.best_of and not request.plan_only for request in requests):
            load_critic(self.critic, str(self.device))
        found = iter(self._candidates(requests))
        return [[one, *islice(found, one.request.candidates - 1)] for one in found]

    def generate(
        self,
        prepared: Sequence[Sequence[Candidate]],
        engine: Engine | None = None,
        streams: Sequence[Stream] = (),
    ) -> list[Generation]:
        """Decode as one batch. The options may differ, and `streams` may follow each story."""
        candidates, listeners = list(chain(*prepared)), dict(enumerate(streams))
        drafts = [
            replace(
                draft, listener=self._listener(request, listeners.get(n) if not own[1:] else None)
            )
            for n, own in enumerate(prepared)
            for request, draft in own
            if draft
        ]
        samples = chain.from_iterable(
            plan_then_write(self.model.format, engine or LocalEngine(self.model), few)
            for few in batches(drafts, AT_ONCE)
        )
        results = (self._result(each, next(samples) if each.draft else None) for each in candidates)
        best = [self._choose(own, list(islice(results, len(own)))) for own in prepared]
        for stream, own, (story, plan) in zip(streams, prepared, best, strict=False):
            if story and own[1:]:  # No candidate is streamed before it has won.
                stream.on_plan(plan)
                stream.on_sentences([] if story.verbatim else story.sentences)
        return best

    def generate_for(
        self,
        account: Account,
        batcher: ContinuousBatcher,
        prepared: Sequence[Sequence[Candidate]],
        streams: Sequence[Stream],
    ) -> list[Generation]:
        """As `generate`, for one of a server's many requests."""
        return self.generate(prepared, SharedEngine(batcher, self.model, account), streams)

    def _choose(self, candidates: Sequence[Candidate], results: Sequence[Generation]) -> Generation:
        """Check what was written for one story, and return the best."""
        stories, best_of = [r.story for r in results if r.story], candidates[0].request.best_of
        if not any(best_of or story.flashbacks for story in stories):
            return results[0]
        stories, best = with_delivered_order(stories), 0
        if best_of:
            ratings = load_critic(self.critic, str(self.device)).rate(stories)
            for story, rating in zip(stories, ratings, strict=True):
                story.critic = round(rating.critic, 4)
            merits = list(map(merit, stories, map(self._verbs_used, candidates, stories)))
            best = merits.index(max(merits))
        return Generation(stories[best], results[best].plan)

    def _listener(self, request: GenerationRequest, stream: Stream | None) -> Stream | None:
        return stream

    @abstractmethod
    def _candidates(self, requests: Sequence[GenerationRequest]) -> list[Candidate]:
        """One for each of the requests that these `split` into."""

    @abstractmethod
    def _result(self, candidate: Candidate, sample: Sample | None) -> Generation: ...

    def _verbs_used(self, candidate: Candidate, story: Story) -> list[bool]:
        return []


def sampling_of(request: GenerationRequest, heat: float | None, is_plan: bool) -> SamplingParams:
    how = min(heat or 0, MAX_TEMPERATURE), request.top_k, request.top_p, request.beams
    of_reply = request.frequency_penalty, request.presence_penalty, tuple(request.stop)
    return SamplingParams(*how) if is_plan else SamplingParams(*how, *of_reply)


def draft_of(request: GenerationRequest, prompt: Prompt, plan: Sketch, **more: Any) -> Draft:
    planning = sampling_of(request, request.temperature, is_plan=True)
    writing = sampling_of(request, request.story_temperature, is_plan=False)
    given, banned = [request.text] * prompt.first + request.sentences, request.banned_words
    how = planning, None if request.plan_only else writing, request.max_tokens
    return Draft(prompt, plan, given, request.seed, *how, banned_words=banned, **more)


def _is_one(text: object) -> bool:
    return isinstance(text, str) or not isinstance(text, Sequence) or bool(as_prompt(text))


def _nested(results: list[Any], text: str | Sequence[str], n: int | None) -> Any:
    if n is not None:
        results = batches(results, n)
    return results[0] if _is_one(text) else results
