"""Runs each request of one replica in a thread of its own, and streams its progress.

The threads' decoding is batched, token by token, in `planners/decoding/continuous.py`.
"""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from basics.errors import UserError
from planners.results import Unfinished, json_answer
from serve.errors import ApiError

if TYPE_CHECKING:  # The ingress imports this file too, and has no use for torch.
    from planners.decoding.continuous import Account
    from planners.pipeline import Candidate, StoryPipeline

BATCH_SIZE = 32
"""The most requests that are decoded together. The others wait for a thread."""
TEXT_SECONDS, QUIET_TEXT_SECONDS = 0.1, 1
"""A message costs more than a token, so tokens are gathered. A client that has not asked for a
stream gets none, and they only tell the ingress that its prose has grown."""

Message = tuple[str, dict[str, Any]]
"""An event's name and its data, as a replica sends them to the ingress."""

logger = logging.getLogger("ray.serve")


@dataclass
class _Streamer:
    """Sends one story's plan and its words. It sends nothing twice, even if a step is retried."""

    send: Callable[[Message], object]
    index: int
    is_read: bool
    sentences: int = 0
    text: str = ""
    sent_at: float = 0

    def on_plan(self, plan: BaseModel) -> None:
        if self.is_read:
            self.send(("plan", {"index": self.index, **plan.model_dump(exclude_none=True)}))

    def on_sentences(self, so_far: list[str]) -> None:
        for text in so_far[self.sentences :] if self.is_read else ():
            self.sentences += 1
            self.send(("sentence", {"index": self.index, "number": self.sentences, "text": text}))

    def on_text(self, so_far: str, event: int | None = None) -> None:
        pause = TEXT_SECONDS if self.is_read else QUIET_TEXT_SECONDS
        if event or time.monotonic() > self.sent_at + pause:
            self.catch_up(so_far, event)

    def catch_up(self, so_far: str, event: int | None = None) -> None:
        if so_far.startswith(self.text) and (new := so_far[len(self.text) :]):
            self.text, self.sent_at = so_far, time.monotonic()
            self.send(
                ("text", {"index": self.index, "text": new} | ({"number": event} if event else {}))
            )


class BatchScheduler:
    def __init__(self) -> None:
        from planners.decoding.continuous import ContinuousBatcher

        self.threads, self.batcher = ThreadPoolExecutor(BATCH_SIZE), ContinuousBatcher()
        self.has_failed = False

    async def run(
        self, pipeline: "StoryPipeline", prepared: "list[list[Candidate]]", seed: int, stream: bool
    ) -> AsyncGenerator[Message]:
        """Yield `accepted`, the stories as they grow, and then `batch`, `usage` and `done`."""
        from planners.decoding.continuous import Account

        loop, account = asyncio.get_running_loop(), Account()
        messages: asyncio.Queue[Message | None] = asyncio.Queue()

        def send(message: Message) -> None:
            loop.call_soon_threadsafe(messages.put_nowait, message)

        account.on_answer = lambda: send(("progress", {}))
        streams = [_Streamer(send, index, stream) for index in range(len(prepared))]
        try:
            if stream:
                yield "accepted", {}
            work = partial(self._generate, pipeline, prepared, seed, account, streams)
            done = loop.run_in_executor(self.threads, work)
            done.add_done_callback(lambda _: messages.put_nowait(None))
            while message := await messages.get():
                yield message
            yield "batch", {"size": account.most_rows}
            yield "usage", dict(account.usage)
            if isinstance(answer := done.result(), Exception):
                raise answer
            yield "done", answer
        finally:
            account.is_cancelled = True

    def _generate(
        self,
        pipeline: "StoryPipeline",
        prepared: "list[list[Candidate]]",
        seed: int,
        account: "Account",
        streams: list[_Streamer],
    ) -> dict[str, Any] | Exception:
        """An error is returned, since a client that has gone would never take it from a future."""
        try:
            results = pipeline.generate_for(account, self.batcher, prepared, streams)
        except Unfinished as error:
            if len(error.results) < len(prepared):
                return _for_client(error)
            answer = json_answer(error.results, seed)
            for story in (own for own in answer["stories"] if own["finish_reason"] == "error"):
                story["warning"] = str(_for_client(error))
            return answer
        except UserError as error:
            return _for_client(error)
        except CancelledError as error:
            return error
        except Exception:
            logger.exception("A request failed.")
            self.has_failed = True
            return ApiError(500, "The model failed. The server's log has the cause.")
        for stream, (story, _) in zip(streams, results, strict=True):
            stream.catch_up((story and story.verbatim) or "")
        return json_answer(results, seed)


def _for_client(error: UserError) -> UserError:
    """An endpoint's address and its complaints are for whoever runs the server."""
    if error.field != "endpoint":
        return error
    logger.error(str(error))
    return UserError("The model's endpoint failed. The server's log has the cause.", "endpoint")
