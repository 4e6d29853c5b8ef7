"""Where an outline comes from if none is given: the writer itself, or either paper's planner."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from basics.errors import UserError, excerpt
from basics.seeds import derive
from planners.draft import GREEDY
from planners.formats.briefs import (
    EVENT_WORDS,
    Brief,
    for_outline,
    for_summary,
    listed_events,
    tokens_for,
)
from planners.pipeline import StoryPipeline
from planners.prose.chat_models import Ask, ChatModel
from planners.prose.manuscript import THINKING_TOKENS
from planners.prose.tidying import story_text
from planners.results import Plan
from stories.outline import parse_outline
from stories.outlining import main_events
from stories.story import Sketch, Story

TRIES = 4


def planned_by_writer(
    chat: ChatModel, wanted: Sequence[tuple[Brief, Ask, int, Sequence[int]]]
) -> list[list[str]]:
    """An outline for each brief, of this many events and with these flashbacks."""
    found: list[list[str]] = [[] for _ in wanted]
    said, thinking = "", 0
    for attempt in range(TRIES):
        asks = {
            at: replace(
                how,
                messages=for_outline(brief, count, back),
                max_tokens=tokens_for(EVENT_WORDS * count) + thinking,
                seed=derive(how.seed, "outline", attempt),
            )
            for at, (brief, how, count, back) in enumerate(wanted)
            if len(found[at]) < count
        }
        for at, reply in zip(asks, chat.reply(list(asks.values())), strict=True):
            events, said = listed_events(reply.text, reply.is_cut), reply.text
            thinking = THINKING_TOKENS if reply.is_thought else thinking
            found[at] = max(found[at], events[: wanted[at][2]], key=len)
    for events, (_, _, count, back) in zip(found, wanted, strict=True):
        if len(events) < max([count - count // 4, *back]):
            problem = f"The model did not plan {count} events. It said {excerpt(said, 200)}."
            raise UserError(f"{problem} Give an outline.", "outline")
    return [parse_outline(own, back) for own, (*_, back) in zip(found, wanted, strict=True)]


def planned_by(
    planner: StoryPipeline, text: str, count: int, flashbacks: Sequence[int], **options: Any
) -> list[str]:
    """BPOT plans its flashbacks. GraphPlan knows no time, so its events are only marked as such."""
    knows_time = planner.manifest.kind == "bpot" and planner.manifest.plan == "sketch"
    back = [number for number in flashbacks if number > 1 and knows_time]
    options |= {"flashbacks": back} if back else {}
    plan: Sketch | Plan = planner.plan(text, length=count, **options)
    if isinstance(plan, Plan):
        events = plan.outline or list(map(_spelled_out, plan.words))
    else:
        events = [" ".join(event.model_dump().values()).strip() for event in plan.events if event]
    events = [
        each[:1].upper() + each[1:].removesuffix(".") + "." if each else "Time passes."
        for each in events
    ]
    return parse_outline(events, flashbacks)


def summaries(chat: ChatModel, passages: Sequence[Story]) -> list[str]:
    """What happens in each passage, in a sentence. Where the model says nothing, its own event."""
    asks = [Ask(for_summary(p.text), tokens_for(EVENT_WORDS), GREEDY, 0) for p in passages]
    said = [story_text(reply.text) for reply in chat.reply(asks)]
    if 2 * sum(map(bool, said)) < len(said):
        raise UserError("Asked what happens in a passage, the model mostly gives no sentence.")
    return [
        own[0][0] if own else event for own, event in zip(said, main_events(passages), strict=True)
    ]


def _spelled_out(phrase: str) -> str:
    """`(not)take(over)` as `The main character does not take over`."""
    words = re.findall(r"[^()]+", phrase)
    return "The main character " + "does " * (words[0] == "not") + " ".join(words)
