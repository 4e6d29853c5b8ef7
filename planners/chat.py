"""A chat model, as `analepsis.load` returns it."""

from collections.abc import Sequence
from dataclasses import replace

from basics.errors import UserError
from planners.draft import Sample
from planners.pipeline import TEMPERATURE, Candidate, StoryPipeline, draft_of
from planners.request import GenerationRequest
from planners.results import Generation
from planners.writer import Writer
from stories.prompt import Prompt
from stories.story import Sketch

NEED_A_PLAN = ("plan", "plan_only", "length", "order", "flashbacks", "events", "graph")


class ChatPipeline(StoryPipeline):
    def __init__(self, model: Writer) -> None:
        self.model, self.manifest, self.device = model, model.manifest, model.story_model.device

    def _candidates(self, requests: Sequence[GenerationRequest]) -> list[Candidate]:
        return [each for request in requests for each in self._of_one(request)]

    def _of_one(self, request: GenerationRequest) -> list[Candidate]:
        for name in (name for name in NEED_A_PLAN if getattr(request, name)):
            raise UserError(f"A chat model makes no plan, so it takes no {name}.", name)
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
        places = Sketch.blank(["before"] * (prompt.first + len(request.sentences)))
        if not self.model.format.fits(draft := draft_of(request, prompt, places)):
            positions = self.model.format.positions
            raise UserError(f"The prompt does not fit the model's {positions:,} tokens.", "text")
        return [Candidate(each, replace(draft, seed=each.seed)) for each in request.split()]

    def _result(self, candidate: Candidate, sample: Sample | None) -> Generation:
        assert sample is not None
        return Generation(sample.story, sample.plan)
