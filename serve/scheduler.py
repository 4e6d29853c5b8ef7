"""Batches the requests of one replica, decodes them in a thread, and streams their progress."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from pydantic import BaseModel
from ray import serve

from planners.pipeline import StoryPipeline
from planners.request import GenerationRequest
from planners.results import Generation, json_answer
from serve.errors import ApiError

BATCH_SIZE = 32
"""The most stories that are decoded together."""
MIN_WAIT, MAX_WAIT, WAIT_SHARE = 0.005, 0.25, 0.03

Message = tuple[str, dict[str, Any]]
"""An event's name and its data, as a replica sends them to the ingress."""

logger = logging.getLogger("ray.serve")


@dataclass(eq=False)
class _Pending:
    """One client's stories while they are queued or decoded."""

    pipeline: StoryPipeline
    stream: bool
    requests: list[GenerationRequest] = field(default_factory=list)
    results: list[Generation] | None = None
    is_cancelled: bool = False
    messages: asyncio.Queue[Message | None] = field(default_factory=asyncio.Queue)
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)


@dataclass
class _Streamer:
    """Sends one story's plan and sentences. It sends nothing twice, even if a batch is retried."""

    pending: _Pending
    index: int
    has_sent_plan: bool = False
    sent: int = 0

    def on_plan(self, plan: BaseModel) -> None:
        if not self.has_sent_plan:
            self._send("plan", **plan.model_dump(exclude_none=True))
        self.has_sent_plan = True

    def on_sentences(self, so_far: list[str]) -> None:
        for text in so_far[self.sent :]:
            self.sent += 1
            self._send("sentence", number=self.sent, text=text)

    def is_cancelled(self) -> bool:
        return self.pending.is_cancelled

    def _send(self, event: str, **data: Any) -> None:
        if self.pending.stream and not self.is_cancelled():
            message = event, {"index": self.index, **data}
            self.pending.loop.call_soon_threadsafe(self.pending.messages.put_nowait, message)


class BatchScheduler:
    def __init__(self) -> None:
        self.thread = ThreadPoolExecutor(1)

    async def run(
        self, pipeline: StoryPipeline, requests: list[GenerationRequest], seed: int, stream: bool
    ) -> AsyncGenerator[Message]:
        """Yield `accepted`, `plan` and `sentence` when streaming, and then `batch` and `done`."""
        pending = _Pending(pipeline, stream)
        for index, request in enumerate(requests):
            pending.requests.append(request.replace(listener=_Streamer(pending, index)))
        try:
            if stream:
                yield "accepted", {}
            batch_size = asyncio.create_task(self._batch(pending))
            batch_size.add_done_callback(lambda _: pending.messages.put_nowait(None))
            while message := await pending.messages.get():
                yield message
            yield "batch", {"size": batch_size.result()}
            if pending.results is None:
                raise ApiError(500, "The model failed. The server's log has the cause.")
            yield "done", json_answer(pending.results, seed)
        finally:
            pending.is_cancelled = True

    @serve.batch(
        max_batch_size=BATCH_SIZE,
        batch_wait_timeout_s=MIN_WAIT,
        batch_size_fn=lambda batch: sum(r.candidates for each in batch for r in each.requests),
    )
    async def _batch(self, batch: list[_Pending]) -> list[int]:
        started, size = time.monotonic(), 0
        for pipeline in dict.fromkeys(pending.pipeline for pending in batch):
            if own := [p for p in batch if p.pipeline is pipeline and not p.is_cancelled]:
                await own[0].loop.run_in_executor(self.thread, _decode, own)
                size += sum(len(pending.requests) for pending in own)
        # Give the clients of this batch time to join the next, or two halves would take turns.
        wait = WAIT_SHARE * (time.monotonic() - started)
        self._batch.set_batch_wait_timeout_s(min(max(wait, MIN_WAIT), MAX_WAIT))
        return [size] * len(batch)


def _decode(batch: list[_Pending]) -> None:
    """If a batch fails, its requests are retried one by one, so that only the faulty one fails."""
    try:
        results = iter(batch[0].pipeline.generate([r for each in batch for r in each.requests]))
        for pending in batch:
            pending.results = list(islice(results, len(pending.requests)))
        return
    except Exception:
        logger.exception("A batch of %d requests failed.", len(batch))
    for pending in batch if len(batch) > 1 else ():
        _decode([pending])
