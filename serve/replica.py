"""A planner's replica. The event loop only passes messages; checks and decoding have threads."""

import asyncio
import logging
import os
import time
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import ray
from ray import serve

from basics.errors import UserError, excerpt
from basics.seeds import fresh_seed
from serve.errors import Refusal
from serve.jobs import Job
from serve.schemas import Ask, Message, Wording
from serve.settings import Hosted

BATCH_SIZE = 32
"""Stories."""
LEAST_WAIT, MOST_WAIT, WAIT_SHARE = 0.005, 0.25, 0.03

logger = logging.getLogger("ray.serve")


class Replica:
    def __init__(self, kind: str, hosted: Sequence[Hosted], device: str, precision: str) -> None:
        # The ingress imports this module too, and can do without torch.
        import torch

        from serve.desks import open_desks

        context = ray.get_runtime_context()
        reserved = int(context.get_assigned_resources().get("CPU", 0))
        torch.set_num_threads(reserved or _node_cpus(context.get_node_id()))
        self.desks = open_desks(kind, hosted, device, precision)
        self.checking, self.decoding = ThreadPoolExecutor(4), ThreadPoolExecutor(1)

    async def answer(self, ask: Ask) -> AsyncIterator[Message]:
        """`refused`; or `accepted` and events if it streams, `batch` if it had one, and `done`."""
        seed = getattr(ask, "seed", None)
        job = Job(
            model=next(iter(self.desks)) if ask.model is None else ask.model,
            seed=fresh_seed() if seed is None else seed,
            plan_only=not isinstance(ask, Wording),
            streams=isinstance(ask, Wording) and ask.stream,
        )
        try:
            answer = await job.loop.run_in_executor(self.checking, self._check, ask, job)
            if answer is None:
                if job.streams:
                    yield "accepted", {}
                batched = asyncio.create_task(self._batched(job))
                batched.add_done_callback(lambda _: job.messages.put_nowait(None))
                while message := await job.messages.get():
                    yield message
                answer, size = batched.result()
                yield "batch", {"size": size}
            if isinstance(answer, Refusal):
                raise answer
            yield "done", answer
        except Refusal as refusal:
            yield "refused", vars(refusal)
        finally:
            job.left.set()

    def _check(self, ask: Ask, job: Job) -> Any:
        if job.model not in self.desks:
            problem = f"No model of this kind is called {excerpt(job.model)}."
            raise Refusal(404, f"{problem} There is {', '.join(self.desks)}.", "model")
        try:
            return self.desks[job.model].check(ask, job)
        except UserError as error:
            raise Refusal(422, str(error), error.field) from None

    @serve.batch(
        max_batch_size=BATCH_SIZE,
        batch_wait_timeout_s=LEAST_WAIT,
        batch_size_fn=lambda jobs: sum(len(job.commissions) for job in jobs),
    )
    async def _batched(self, jobs: list[Job]) -> list[tuple[Any, int]]:
        started = time.monotonic()
        answers: dict[Job, Any] = {}
        for model in dict.fromkeys(job.model for job in jobs):
            own = [job for job in jobs if job.model == model and not job.left.is_set()]
            answers |= await jobs[0].loop.run_in_executor(self.decoding, self._work, own)
        # Clients that this batch answers get time to join the next, or two halves would take turns.
        wait = WAIT_SHARE * (time.monotonic() - started)
        self._batched.set_batch_wait_timeout_s(min(max(wait, LEAST_WAIT), MOST_WAIT))
        size = sum(len(job.commissions) for job in answers)
        return [(answers.get(job), size) for job in jobs]

    def _work(self, jobs: list[Job]) -> dict[Job, Any]:
        """If a batch breaks, each of its jobs is tried alone, and only the cause fails."""
        if not jobs:
            return {}
        try:
            return dict(zip(jobs, self.desks[jobs[0].model].work(jobs), strict=True))
        except Exception:
            logger.exception("A batch of %d requests failed.", len(jobs))
            if len(jobs) == 1:
                return {jobs[0]: Refusal(500, "The model failed. The server's log has the cause.")}
        return {job: self._work([job])[job] for job in jobs}


def _node_cpus(node_id: str) -> int:
    """What Ray counts, which heeds a container's limit."""
    cpus = (node["Resources"].get("CPU", 0) for node in ray.nodes() if node["NodeID"] == node_id)
    return int(next(cpus, 0)) or os.cpu_count() or 1
