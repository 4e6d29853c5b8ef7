"""The ingress's client for the planner deployments, which enforces the queue and the deadline."""

import asyncio
import json
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

from pydantic import BaseModel
from ray.exceptions import RayActorError
from ray.serve.exceptions import BackPressureError, DeploymentUnavailableError
from starlette.responses import Response, StreamingResponse

from serve.errors import ApiError
from serve.middleware import ServerMetrics
from serve.scheduler import Message

BUSY = "The server is busy. Try again shortly."


class AnswerFormat(Protocol):
    def whole(self, answer: dict[str, Any], usage: dict[str, int]) -> dict[str, Any]: ...

    def events(self, messages: AsyncGenerator[Message]) -> AsyncIterator[str]: ...


class PlainAnswer:
    """Sends a replica's messages as they are."""

    def whole(self, answer: dict[str, Any], usage: dict[str, int]) -> dict[str, Any]:
        return answer

    async def events(self, messages: AsyncGenerator[Message]) -> AsyncIterator[str]:
        async with aclosing(messages):
            try:
                async for event, data in messages:
                    if event != "usage":
                        yield f"event: {event}\ndata: {json.dumps(data)}\n\n"
            except ApiError as error:
                yield f"event: error\ndata: {json.dumps(error.body)}\n\n"


@dataclass(frozen=True)
class PlannerClient:
    handles: Mapping[str, Any]
    deadline: float
    metrics: ServerMetrics
    queue: int
    waiting: dict[str, set[object]] = field(default_factory=lambda: defaultdict(set))
    """The calls that no replica has taken yet. Serve's own count misses those that it is offering
    to a busy replica, so its limit does not hold under load."""

    async def answer(
        self, kind: str, action: str, request: BaseModel, form: AnswerFormat, **options: Any
    ) -> Response:
        """Wait for the first message before answering, so that a refused stream gets a status."""
        if kind not in self.handles:
            raise ApiError(404, f"No {kind} model is loaded. /v1/models lists the loaded ones.")
        messages = self._messages(kind, action, request, **options)
        if not options.get("stream"):
            found = {event: data async for event, data in messages}
            whole = form.whole(found["done"], found.get("usage", {}))
            return Response(json.dumps(whole), media_type="application/json")
        await anext(messages)
        headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        return StreamingResponse(form.events(messages), 200, headers, "text/event-stream")

    async def _messages(self, kind: str, *args: Any, **options: Any) -> AsyncGenerator[Message]:
        if len(waiting := self.waiting[kind]) >= self.queue:
            raise ApiError(503, BUSY)
        now = asyncio.get_running_loop().time
        deadline = now() + self.deadline
        call = self.handles[kind].options(stream=True).answer.remote(*args, **options)
        event = ""
        waiting.add(call)
        try:
            while event != "done":
                async with asyncio.timeout_at(deadline):
                    event, data = await anext(call)
                if event == "taken":
                    waiting.discard(call)
                    continue
                if event == "error":
                    raise ApiError(**data)
                if event in ("text", "progress"):
                    deadline = now() + self.deadline
                if event == "progress":
                    continue
                if event == "batch":
                    self.metrics.batch.labels(kind).observe(data["size"])
                    continue
                self.metrics.stories.labels(kind).inc(len(data.get("stories", ())))
                yield event, data
        except TimeoutError:
            problem = f"There was no answer within the deadline of {self.deadline:g} s."
            raise ApiError(503, f"{problem} Try again, or ask for less.") from None
        except BackPressureError:
            raise ApiError(503, BUSY) from None
        except (RayActorError, DeploymentUnavailableError):
            raise ApiError(503, "The planner is restarting. Try again shortly.") from None
        finally:
            waiting.discard(call)
            if event not in ("done", "error"):
                # Cancelling a call that was never placed raises its error again, hiding ours.
                with suppress(BackPressureError, RayActorError, DeploymentUnavailableError):
                    call.cancel()
