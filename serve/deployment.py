"""The Ray Serve deployment that holds all the models of one kind.

Its event loop only passes messages. Requests are checked in threads, and decoded by the scheduler.
"""

import asyncio
import ipaddress
import os
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, suppress
from typing import Any

import ray

from basics.errors import UserError, excerpt
from planners.loading import load_writer
from planners.request import GenerationRequest
from planners.results import json_answer
from serve.errors import ApiError
from serve.scheduler import BatchScheduler, Message
from serve.schemas import MAX_PROSE, AlignBody
from serve.settings import ServedModel
from stories.readers.limits import STORY_CHARACTERS
from stories.readers.normalisation import normalise
from stories.readers.outlines import outline_of
from stories.sentences import split
from stories.story import Story


class PlannerDeployment:
    def __init__(
        self, kind: str, models: Sequence[ServedModel], device: str, precision: str
    ) -> None:
        # The ingress imports this module too, and does not need torch or the parser.
        import torch

        from basics.gpus import require_gpu
        from stories.alignment import load_aligner
        from stories.annotation import Annotator

        stay_on_loopback()
        if ray.get_gpu_ids() and device != "cpu":
            require_gpu()
        torch.set_num_threads(_cpus())
        with suppress(UserError):  # Only `sentences` needs the parser, and reports it if missing.
            if kind != "prose":
                Annotator().check()
        self.kind, self.models, self.guide = kind, {each.name: each for each in models}, None
        self.pipelines = {
            each.name: load_writer(each.local_place(), device, precision, each.endpoint)
            for each in models
            if each.kind == kind
        }
        graphs = [model for model in models if model.kind == "graphplan"]
        if kind == "bpot" and graphs:
            self.guide = load_writer(graphs[0].local_place(), "cpu")
        # Build now what the first request would wait for.
        if kind == "prose":
            load_aligner().check()
        for name, pipeline in self.pipelines.items():
            if getattr(pipeline, "writes", True) and not self.models[name].endpoint:
                _ = pipeline.model.actions
        self.threads, self.scheduler = ThreadPoolExecutor(4), BatchScheduler()

    async def check_health(self) -> None:
        """After some CUDA errors every later call fails too. Serve then replaces this replica."""
        import torch

        if self.scheduler.has_failed:
            for pipeline in self.pipelines.values():
                await asyncio.to_thread(lambda on: torch.ones(1, device=on).item(), pipeline.device)
            self.scheduler.has_failed = False

    async def answer(
        self,
        action: str,
        request: GenerationRequest | AlignBody,
        model: str | None = None,
        guided: bool = False,
        stream: bool = False,
    ) -> AsyncIterator[Message]:
        """Yield `taken`, and then the scheduler's messages up to `done` or `error`."""
        yield "taken", {}
        in_thread = asyncio.get_running_loop().run_in_executor
        try:
            if isinstance(request, AlignBody):
                yield "done", await in_thread(self.threads, _align, request)
                return
            pipeline = self._pipeline(model, action)
            if guided and self.guide is None:
                raise ApiError(404, "guided needs a GraphPlan model, and none is loaded.", "guided")
            request = request.replace(graph=self.guide if guided else None)
            if self.kind == "graphplan" and request.plan_only:  # There is nothing to decode.
                yield "done", await in_thread(self.threads, _search, pipeline, action, request)
                return
            prepared = await in_thread(self.threads, self._prepare, pipeline, request)
            async with aclosing(
                self.scheduler.run(pipeline, prepared, request.seed, stream)
            ) as run:
                warning = pipeline.input_warning([request])
                async for event, data in run:
                    for story in data.get("stories", ()) if warning else ():
                        story["warning"] = warning
                    yield event, data
        except (ApiError, UserError) as error:
            yield "error", vars(ApiError.of(error))

    def _prepare(self, pipeline: Any, request: GenerationRequest) -> Any:
        """A request names a planner that is served here. It must never name a path."""
        from planners.chat import ChatPipeline, EndpointPipeline
        from planners.formats.briefs import tokens_for
        from planners.prose.settling import wants_prose

        if request.planner is not None:
            names = [name for name, each in self.models.items() if each.kind != "prose"]
            if request.planner not in names:
                choice = f"Choose from: {', '.join(names)}." if names else "None is loaded."
                problem = f"No planner is called {excerpt(request.planner)}. {choice}"
                raise ApiError(404, problem, "planner")
            request = request.replace(planner=self.models[request.planner].local_place())
        if isinstance(pipeline, ChatPipeline) and not isinstance(pipeline, EndpointPipeline):
            most = tokens_for(MAX_PROSE) // request.n
            if request.max_tokens or not wants_prose(request, pipeline.manifest.words):
                request = request.replace(max_tokens=min(request.max_tokens or most, most))
        prepared = pipeline.prepare([request])
        if sum(own[0].request.words or 0 for own in prepared) > MAX_PROSE:
            raise UserError(f"n times words may be at most {MAX_PROSE:,}.", "words")
        return prepared

    def _pipeline(self, model: str | None, action: str) -> Any:
        name = next(iter(self.pipelines)) if model is None else model
        if name not in self.pipelines:
            problem = f"No model of this kind is called {excerpt(name)}."
            problem += f" Use /v1/{other.kind}/." if (other := self.models.get(name)) else ""
            raise ApiError(404, f"{problem} Choose from: {', '.join(self.pipelines)}.", "model")
        if (self.kind, action) == ("graphplan", "story") and not getattr(
            self.pipelines[name], "writes", True
        ):
            raise ApiError(404, f"{name} has no writer. Use /v1/graphplan/plan.", "model")
        return self.pipelines[name]


def stay_on_loopback() -> None:
    """For a replica's constructor, after which Serve opens a gRPC port on every interface.

    That port wants Ray's token. On a Ray of one machine, no other needs to reach it at all.
    """
    from ray.serve._private import replica

    if ipaddress.ip_address(own := ray.util.get_node_ip_address()).is_loopback:
        listen = replica.add_port_to_grpc_server
        address = f"[{own}]:0" if ":" in own else f"{own}:0"
        replica.add_port_to_grpc_server = lambda server, _: listen(server, address)


def _align(body: AlignBody) -> dict[str, Any]:
    from stories.alignment import load_aligner

    outline, text = outline_of(body.outline), normalise(body.text)
    STORY_CHARACTERS.check(len(text), "The story")
    if not (sentences := split(text)):
        raise UserError("The story is empty. It needs at least one word.", "text")
    [story] = load_aligner().aligned([Story(sentences=sentences, verbatim=text, outline=outline)])
    return story.model_dump(include={"sentences", "tells", "delivered"})


def _search(graphplan: Any, action: str, request: GenerationRequest) -> dict[str, Any]:
    if action == "next":
        options = request.model_dump(include={"decay", "length"})
        answer = graphplan.next(request.text, request.phrases or (), **options)
        return answer.model_dump(exclude_none=True)
    return json_answer(graphplan.generate(graphplan.prepare([request])), request.seed)


def _cpus() -> int:
    """The CPUs that this replica reserved, or else its node's. Ray heeds a container's limit."""
    context = ray.get_runtime_context()
    reserved = int(context.get_assigned_resources().get("CPU", 0))
    nodes = (node for node in ray.nodes() if node["NodeID"] == context.get_node_id())
    return reserved or int(sum(n["Resources"].get("CPU", 0) for n in nodes)) or os.cpu_count() or 1
