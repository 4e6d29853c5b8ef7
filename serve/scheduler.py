"""Runs each request of one replica in a thread of its own, and streams its progress.

The threads' decoding is batched, token by token, in `planners/decoding/continuous.py`.
"""

import asyncio
import logging
from collections.abc import AsyncGenerator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from planners.results import Generation, json_answer
from serve.errors import ApiError

if TYPE_CHECKING:  # The ingress imports this file too, and has no use for torch.
    from planners.pipeline import Candidate, StoryPipeline

BATCH_SIZE = 32
"""The most requests that are decoded together. The others wait for a thread."""

Message = tuple[str, dict[str, Any]]
"""An event's name and its data, as a replica sends them to the ingress."""

logger = logging.getLogger("ray.serve")


@dataclass(eq=False)
class _Client:
    stream: bool
    is_cancelled: bool = False
    messages: asyncio.Queue[Message | None] = field(default_factory=asyncio.Queue)
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)


@dataclass
class _Streamer:
    """Sends one story's plan and sentences. It sends nothing twice, even if a step is retried."""

    client: _Client
    index: int
    sent: int = 0

    def on_plan(self, plan: BaseModel) -> None:
        self._send("plan", **plan.model_dump(exclude_none=True))

    def on_sentences(self, so_far: list[str]) -> None:
        for text in so_far[self.sent :]:
            self.sent += 1
            self._send("sentence", number=self.sent, text=text)

    def on_text(self, so_far: str) -> None:
        """Free prose is sent whole, with the answer."""

    def _send(self, event: str, **data: Any) -> None:
        if self.client.stream and not self.client.is_cancelled:
            message = event, {"index": self.index, **data}
            self.client.loop.call_soon_threadsafe(self.client.messages.put_nowait, message)


class BatchScheduler:
    def __init__(self) -> None:
        from planners.decoding.continuous import ContinuousBatcher

        self.threads, self.batcher = ThreadPoolExecutor(BATCH_SIZE), ContinuousBatcher()
        self.has_failed = False

    async def run(
        self, pipeline: "StoryPipeline", prepared: "list[list[Candidate]]", seed: int, stream: bool
    ) -> AsyncGenerator[Message]:
        """Yield `accepted`, `plan` and `sentence` when streaming, and then `batch` and `done`."""
        client = _Client(stream)
        try:
            if stream:
                yield "accepted", {}
            done = client.loop.run_in_executor(
                self.threads, self._generate, pipeline, prepared, client
            )
            done.add_done_callback(lambda _: client.messages.put_nowait(None))
            while message := await client.messages.get():
                yield message
            results, rows = done.result()
            yield "batch", {"size": rows}
            if results is None:
                raise ApiError(500, "The model failed. The server's log has the cause.")
            yield "done", json_answer(results, seed)
        finally:
            client.is_cancelled = True

    def _generate(
        self, pipeline: "StoryPipeline", prepared: "list[list[Candidate]]", client: _Client
    ) -> tuple[list[Generation] | None, int]:
        from planners.decoding.continuous import SharedEngine

        engine = SharedEngine(self.batcher, pipeline.model, lambda: client.is_cancelled)
        streams = [_Streamer(client, index) for index in range(len(prepared))]
        try:
            return pipeline.generate(prepared, engine, streams), engine.most_rows
        except CancelledError:
            return None, engine.most_rows
        except Exception:
            logger.exception("A request failed.")
            self.has_failed = True
            return None, engine.most_rows
