"""What each kind of model does with requests: check each alone, then write many together."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, Protocol

from basics.errors import UserError
from planners.bpot import commissions as bpot
from planners.bpot.model import Bpot
from planners.display import story_answer
from planners.graphplan import commissions as graphplan
from planners.graphplan.writer import GraphPlan
from planners.models.backbones import find_device
from serve.errors import Refusal
from serve.jobs import Job
from serve.schemas import Ask, NextAsk
from serve.settings import Hosted
from stories.annotation import Annotator

Answer = dict[str, Any]


class Desk(Protocol):
    def check(self, ask: Ask, job: Job) -> Answer | None:
        """Refuse a request, answer it if that takes no decoding, or give the job its work."""

    def work(self, jobs: Sequence[Job]) -> list[Answer]: ...


class BpotDesk:
    def __init__(
        self, hosted: Hosted, device: str, guide: GraphPlan | None, precision: str = "auto"
    ) -> None:
        model = Bpot.load(hosted.here().folder, hosted.manifest)
        self.model = model.ready(find_device(device), precision)
        self.guide = guide
        _ = self.model.actions  # Made now, so that a ready replica is a quick one.

    def check(self, ask: Ask, job: Job) -> None:
        options = _options(ask, job)
        if options.pop("guided"):
            if self.guide is None:
                raise Refusal(404, "guided needs a GraphPlan model, and none is loaded.", "guided")
            options["graph"] = self.guide
        options.setdefault("story_temperature", None)
        job.take(bpot.commission(self.model, **options))

    def work(self, jobs: Sequence[Job]) -> list[Answer]:
        writing = [each for job in jobs if not job.plan_only for each in job.commissions]
        planning = [each for job in jobs if job.plan_only for each in job.commissions]
        sketches = bpot.plan_all(self.model, writing + planning)
        stories = map(story_answer, bpot.write_all(self.model, writing, sketches[: len(writing)]))
        plans = (sketch.model_dump() for sketch in sketches[len(writing) :])
        return [_answer(job, plans if job.plan_only else stories) for job in jobs]


class GraphPlanDesk:
    def __init__(self, hosted: Hosted, device: str) -> None:
        self.model = GraphPlan(hosted.here().folder, hosted.manifest, find_device(device))
        if self.model.writes:
            _ = self.model.writer.actions

    def check(self, ask: Ask, job: Job) -> Answer | None:
        if isinstance(ask, NextAsk):
            return self.model.next(ask.text, ask.phrases, decay=ask.decay).model_dump(
                exclude_none=True
            )
        if job.plan_only:
            plans = self.model.plan(**_options(ask, job))
            return {"plans": [p.model_dump(exclude_none=True) for p in plans], "seed": job.seed}
        if not self.model.writes:
            raise Refusal(404, f"{job.model} has no writer. Use /v1/graphplan/plan.", "model")
        job.take(graphplan.commission(self.model, **_options(ask, job)))
        return None

    def work(self, jobs: Sequence[Job]) -> list[Answer]:
        commissions = [each for job in jobs for each in job.commissions]
        written = graphplan.write_all(self.model, commissions)
        stories = map(story_answer, written, (each.plan for each in commissions))
        return [_answer(job, stories) for job in jobs]


def open_desks(
    kind: str, hosted: Sequence[Hosted], device: str, precision: str = "auto"
) -> dict[str, Desk]:
    with suppress(UserError):  # Only `sentences` needs the parser, and it will say so.
        Annotator().check()
    graphs = [each for each in hosted if each.manifest.kind == "graphplan"]
    if kind == "graphplan":
        return {each.name: GraphPlanDesk(each, device) for each in graphs}
    guide = GraphPlan(graphs[0].here().folder, graphs[0].manifest) if graphs else None
    return {
        e.name: BpotDesk(e, device, guide, precision) for e in hosted if e.manifest.kind == "bpot"
    }


def _options(ask: Ask, job: Job) -> dict[str, Any]:
    return ask.model_dump(exclude={"model", "stream"}) | {"seed": job.seed}


def _answer(job: Job, results: Any) -> Answer:
    own = list(islice(results, len(job.commissions)))
    return {"plans" if job.plan_only else "stories": own, "seed": job.seed}
