"""From the ingress to a planner and back, within the deadline."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any

from ray.exceptions import RayActorError
from ray.serve.exceptions import BackPressureError, DeploymentUnavailableError
from starlette.responses import Response, StreamingResponse

from serve.errors import Refusal
from serve.metrics import Metrics
from serve.schemas import Ask, Message


@dataclass(frozen=True)
class Planners:
    handles: Mapping[str, Any]
    deadline: float
    metrics: Metrics

    async def answer(self, kind: str, ask: Ask) -> Response:
        """A refusal comes before the first message, so that even a stream gets its status."""
        if kind not in self.handles:
            raise Refusal(404, f"No {kind} model is loaded. /v1/models lists what is.")
        messages = self._messages(kind, ask)
        event, data = await anext(messages)
        if event == "done":
            await messages.aclose()
            return Response(json.dumps(data), media_type="application/json")
        headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        return StreamingResponse(_events(messages), 200, headers, "text/event-stream")

    async def _messages(self, kind: str, ask: Ask) -> AsyncGenerator[Message]:
        deadline = asyncio.get_running_loop().time() + self.deadline
        call, event = self.handles[kind].options(stream=True).answer.remote(ask), ""
        try:
            while event != "done":
                async with asyncio.timeout_at(deadline):
                    event, data = await anext(call)
                if event == "refused":
                    raise Refusal(**data)
                if event == "batch":
                    self.metrics.batch.labels(kind).observe(data["size"])
                    continue
                self.metrics.stories.labels(kind).inc(len(data.get("stories", ())))
                yield event, data
        except TimeoutError:
            problem = f"There was no answer within the deadline of {self.deadline:g} s."
            raise Refusal(503, f"{problem} Try again, or ask for less.") from None
        except BackPressureError:
            raise Refusal(503, "The server is busy. Try again shortly.") from None
        except (RayActorError, DeploymentUnavailableError):
            raise Refusal(503, "The planner is restarting. Try again shortly.") from None
        finally:
            if event not in ("done", "refused"):
                # Cancelling a call that was never placed raises its error again, over ours.
                with suppress(BackPressureError, RayActorError, DeploymentUnavailableError):
                    call.cancel()


async def _events(messages: AsyncGenerator[Message]) -> AsyncIterator[str]:
    async with aclosing(messages):
        try:
            async for event, data in messages:
                yield _event(event, data)
        except Refusal as refusal:
            yield _event("error", refusal.body)


def _event(name: str, data: dict[str, Any]) -> str:
    return f"event: {name}\ndata: {json.dumps(data)}\n\n"
