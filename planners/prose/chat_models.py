"""Chat models as a writer of prose uses them: messages in, and text out."""

import asyncio
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from basics.endpoint import Endpoint, NoAnswer
from basics.errors import UserError
from basics.waiting import POLL_SECONDS, awaited
from planners.decoding import Engine, LocalEngine, SamplingParams
from planners.decoding.continuous import Account
from planners.draft import Draft
from planners.writer import Writer
from planners.writing import plan_then_write
from stories.prompt import Prompt
from stories.sentences import split
from stories.story import FinishReason, Message, Sketch, Story

OnText = Callable[[str], None]

_SPECIAL = re.compile(r"(?<=<)(?=[|｜]|/?[\w▁]+>)|(?<=\[)(?=/?[A-Z_]+\])")


@dataclass(frozen=True)
class Ask:
    messages: list[Message]
    max_tokens: int
    sampling: SamplingParams
    seed: int
    banned_words: Sequence[str] = ()
    on_text: OnText | None = None
    """Called with the reply so far, as it grows."""


class Reply(NamedTuple):
    text: str
    is_cut: bool

    @property
    def story(self) -> Story:
        reason: FinishReason = "length" if self.is_cut else "stop"
        return Story(sentences=split(self.text) or [""], verbatim=self.text, finish_reason=reason)

    @property
    def is_thought(self) -> bool:
        """Whether a model that reasons first has used up its tokens on that."""
        return self.is_cut and (not self.text or self.text.startswith("<think>"))


class ChatModel(Protocol):
    at_once: int
    """How many tries at one passage cost little more than one."""

    def fits(self, ask: Ask) -> bool: ...

    def reply(self, asks: Sequence[Ask]) -> list[Reply]: ...


class LocalChat:
    at_once = 4

    def __init__(self, model: Writer, engine: Engine | None = None) -> None:
        self.format, self.engine = model.format, engine or LocalEngine(model)

    def fits(self, ask: Ask) -> bool:
        return self.format.story_layout(_draft(ask)).room > ask.max_tokens

    def reply(self, asks: Sequence[Ask]) -> list[Reply]:
        drafts = list(map(_draft, asks))
        if not all(map(self.format.fits, drafts)):
            room = f"the model's {self.format.positions:,} tokens"
            raise UserError(f"The premise and the outline do not fit {room}.", "outline")
        stories = (sample.story for sample in plan_then_write(self.format, self.engine, drafts))
        return [Reply(story.text, story.finish_reason == "length") for story in stories if story]


class ServedChat:
    at_once = 1

    def __init__(self, endpoint: Endpoint, account: Account | None = None) -> None:
        self.endpoint, self.account = endpoint, account or Account()

    def fits(self, ask: Ask) -> bool:
        return True

    def reply(self, asks: Sequence[Ask]) -> list[Reply]:
        async def all_of_them() -> list[asyncio.Task[Reply]]:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(self._reply(ask)) for ask in asks]
                while not (self.account.is_cancelled or all(task.done() for task in tasks)):
                    await asyncio.wait(tasks, timeout=POLL_SECONDS)
                for task in tasks:
                    task.cancel()
            return tasks

        try:
            tasks = awaited(all_of_them())
        except* (NoAnswer, UserError) as errors:
            raise UserError(str(errors.exceptions[0]), "endpoint") from None
        self.account.check()
        return [task.result() for task in tasks]

    async def _reply(self, ask: Ask) -> Reply:
        """Servers read special tokens in a message, so a space of no width disarms each."""
        turns = [t | {"content": _SPECIAL.sub("\u200b", t["content"])} for t in ask.messages]
        how = ask.sampling
        options: dict[str, Any] = {"temperature": how.temperature, "top_p": how.top_p}
        # Some APIs refuse one of these even where it asks for nothing.
        options |= {k: v for k, v in vars(how).items() if v and k not in ("top_k", "beams")}
        options |= {"max_tokens": ask.max_tokens} if ask.max_tokens else {}
        answer = await self.endpoint.ask(turns, ask.on_text, seed=ask.seed % 2**31, **options)
        self.account.on_answer()
        for name in ("prompt_tokens", "completion_tokens"):
            self.account.usage[name] += getattr(answer.usage, name, None) or 0
        return Reply(answer.text, answer.finish_reason == "length")


def _draft(ask: Ask) -> Draft:
    return Draft(
        Prompt(text=ask.messages[-1]["content"], messages=ask.messages),
        Sketch.blank([]),
        seed=ask.seed,
        writing=ask.sampling,
        max_tokens=ask.max_tokens,
        banned_words=ask.banned_words,
        listener=_TextOnly(ask.on_text) if ask.on_text else None,
    )


@dataclass(frozen=True)
class _TextOnly:
    report: OnText

    def on_plan(self, plan: Sketch) -> None: ...

    def on_sentences(self, so_far: list[str]) -> None: ...

    def on_text(self, so_far: str) -> None:
        self.report(so_far)
