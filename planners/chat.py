"""A chat model, here or behind an endpoint, as `analepsis.load` returns it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from basics.batches import batches
from basics.endpoint import Endpoint
from basics.errors import UserError
from planners.bpot.pipeline import BpotPipeline
from planners.decoding import Engine
from planners.decoding.continuous import Account, ContinuousBatcher
from planners.draft import Draft, Sample
from planners.formats.chat import asking
from planners.graphplan.pipeline import GraphPlan
from planners.models.manifest import PLAIN, Manifest, find_writer
from planners.pipeline import AT_ONCE, TEMPERATURE, Candidate, StoryPipeline, Stream, draft_of
from planners.prose.chat_models import Ask, ChatModel, LocalChat, ServedChat
from planners.prose.composing import compose
from planners.prose.planning import summaries
from planners.prose.settling import USUAL_WORDS, settled, wants_prose
from planners.request import GenerationRequest
from planners.results import Generation
from planners.writer import Writer
from stories.prompt import Prompt
from stories.story import Sketch, Story

NEED_A_PLAN = ("length", "order", "events", "graph")
NOT_FOR_ENDPOINTS = ("banned_words", "top_k", "sentences", "best_of")


class ChatPipeline(StoryPipeline):
    """It writes prose from an outline, or else gives its own reply to a prompt."""

    def __init__(self, model: Writer) -> None:
        self.model, self.manifest, self.device = model, model.manifest, model.story_model.device

    def chat(self, engine: Engine | None = None) -> ChatModel:
        return LocalChat(self.model, engine)

    def generate(
        self,
        prepared: Sequence[Sequence[Candidate]],
        engine: Engine | None = None,
        streams: Sequence[Stream] = (),
    ) -> list[Generation]:
        replying = [at for at, own in enumerate(prepared) if own[0].draft]
        composing = [at for at, own in enumerate(prepared) if not own[0].draft]
        own = [prepared[at] for at in replying], engine, [streams[at] for at in replying if streams]
        results = dict(zip(replying, self._reply_to(*own), strict=True))
        requests = [prepared[at][0].request for at in composing]
        followers = [streams[at] for at in composing if streams]
        results |= zip(composing, compose(self.chat(engine), requests, followers), strict=True)
        return [results[at] for at in range(len(prepared))]

    def summarise(self, passages: Sequence[Story]) -> list[str]:
        """An event for each passage of a real story."""
        return [
            event for few in batches(passages, AT_ONCE) for event in summaries(self.chat(), few)
        ]

    def _candidates(self, requests: Sequence[GenerationRequest]) -> list[Candidate]:
        return [
            each
            for request in requests
            for each in (self._prose if self._is_prose(request) else self._replies)(request)
        ]

    def _is_prose(self, request: GenerationRequest) -> bool:
        return wants_prose(request, self.manifest.words)

    def _prose(self, request: GenerationRequest) -> list[Candidate]:
        request = settled(request, self.manifest.words)
        if isinstance(request.planner, str | Path):
            request = request.replace(planner=_planner(str(request.planner), str(self.device)))
        if request.planner and not isinstance(request.planner, GraphPlan | BpotPipeline):
            raise UserError("A planner must be a GraphPlan or a BPOT model.", "planner")
        return [Candidate(each, None) for each in request.split()]

    def _replies(self, request: GenerationRequest) -> list[Candidate]:
        for name in (name for name in NEED_A_PLAN if getattr(request, name)):
            raise UserError(f"A chat model's own reply has no plan, so it takes no {name}.", name)
        if None in request.sentences:
            raise UserError(
                "A chat model goes on from its sentences, and fills no gaps.", "sentences"
            )
        usual = TEMPERATURE if request.beams == 1 else 0.0
        heat = next(
            t for t in (request.story_temperature, request.temperature, usual) if t is not None
        )
        request = request.replace(story_temperature=heat)
        request.check_sampling(heat)
        request.check_rivals(plans_vary=False)
        kind = request.input_kind or self.manifest.input
        kind = kind if kind in ("opening", "title") and not request.messages else "prompt"
        prompt = Prompt(text=request.text, kind=kind, messages=request.messages)
        if request.system:
            turns = [{"role": "system", "content": request.system}, *asking(prompt)]
            prompt = prompt.model_copy(update={"messages": turns})
        places = Sketch.blank(["before"] * (prompt.first + len(request.sentences)))
        if not self._fits(draft := draft_of(request, prompt, places)):
            positions = self.model.format.positions
            raise UserError(f"The prompt does not fit the model's {positions:,} tokens.", "text")
        return [Candidate(each, replace(draft, seed=each.seed)) for each in request.split()]

    def _fits(self, draft: Draft) -> bool:
        return self.model.format.fits(draft)

    def _reply_to(
        self,
        prepared: Sequence[Sequence[Candidate]],
        engine: Engine | None,
        streams: Sequence[Stream],
    ) -> list[Generation]:
        return super().generate(prepared, engine, streams)

    def _result(self, candidate: Candidate, sample: Sample | None) -> Generation:
        assert sample is not None
        return Generation(sample.story, sample.plan)


class EndpointPipeline(ChatPipeline):
    def __init__(self, endpoint: Endpoint, account: Account | None = None) -> None:
        self.manifest, self.device = Manifest(**PLAIN, words=USUAL_WORDS), "cpu"
        self._chat = ServedChat(endpoint, account)

    def chat(self, engine: Engine | None = None) -> ChatModel:
        return self._chat

    def generate_for(
        self,
        account: Account,
        batcher: ContinuousBatcher,
        prepared: Sequence[Sequence[Candidate]],
        streams: Sequence[Stream],
    ) -> list[Generation]:
        return EndpointPipeline(self._chat.endpoint, account).generate(prepared, None, streams)

    def _is_prose(self, request: GenerationRequest) -> bool:
        for name in (name for name in NOT_FOR_ENDPOINTS if getattr(request, name)):
            raise UserError(f"An OpenAI-compatible endpoint takes no {name}.", name)
        return not request.messages or super()._is_prose(request)

    def _fits(self, draft: Draft) -> bool:
        return True

    def _reply_to(
        self,
        prepared: Sequence[Sequence[Candidate]],
        engine: Engine | None,
        streams: Sequence[Stream],
    ) -> list[Generation]:
        readers, asks = dict(enumerate(each.on_text for each in streams)), []
        for at, [(_, draft)] in enumerate(prepared):
            assert draft and draft.writing
            how = draft.max_tokens or 0, draft.writing, draft.seed
            asks.append(Ask(asking(draft.prompt), *how, on_text=readers.get(at)))
        return [Generation(reply.story, Sketch.blank([])) for reply in self._chat.reply(asks)]


@lru_cache(maxsize=4)
def _planner(name: str, device: str) -> StoryPipeline:
    manifest = Manifest.read_writer(folder := find_writer(name))
    if manifest.kind == "graphplan":
        return GraphPlan.open(folder)
    if manifest.plan == "none":
        raise UserError(f"{name} makes no sketches, so it cannot be the planner.", "planner")
    return BpotPipeline(Writer.load(folder, manifest).ready(device, "auto"))
