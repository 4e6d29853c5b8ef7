"""A request inside a planner's replica, between the event loop and the thread that decodes."""

import asyncio
import threading
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from serve.schemas import Message


@dataclass(eq=False)
class Job:
    model: str
    seed: int
    plan_only: bool
    streams: bool
    commissions: list[Any] = field(default_factory=list)
    messages: asyncio.Queue[Message | None] = field(default_factory=asyncio.Queue)
    """`None` once the answer is ready."""
    left: threading.Event = field(default_factory=threading.Event)
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)

    def take(self, commissions: list[Any]) -> None:
        self.commissions = [
            each.heard_by(_Relay(self, index, list(each.verbatim)))
            for index, each in enumerate(commissions)
        ]

    def send(self, event: str, data: dict[str, Any]) -> None:
        if self.streams and not self.left.is_set():
            self.loop.call_soon_threadsafe(self.messages.put_nowait, (event, data))


@dataclass
class _Relay:
    """Listens to one of a job's stories. It says nothing twice, even if a batch is run again."""

    job: Job
    index: int
    verbatim: list[str]
    has_plan: bool = False
    sent: int = 0

    def planned(self, plan: BaseModel) -> None:
        if not self.has_plan:
            self.job.send("plan", {"index": self.index, **plan.model_dump(exclude_none=True)})
        self.has_plan = True

    def wrote(self, sentences: list[str]) -> None:
        for text in [*self.verbatim, *sentences[len(self.verbatim) :]][self.sent :]:
            self.sent += 1
            self.job.send("sentence", {"index": self.index, "number": self.sent, "text": text})

    def has_left(self) -> bool:
        return self.job.left.is_set()
