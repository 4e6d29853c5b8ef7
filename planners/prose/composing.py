"""Prose for some requests at once: plan, write each passage, check it, and write it again."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice

from basics.errors import UserError
from planners.formats.briefs import Brief, for_story, tokens_for
from planners.pipeline import Stream, sampling_of
from planners.prose.chat_models import Ask, ChatModel, OnText
from planners.prose.manuscript import Manuscript, OnPiece
from planners.prose.planning import planned_by, planned_by_writer
from planners.prose.revision import standing, with_old_gaps, with_passages
from planners.request import GenerationRequest
from planners.results import Generation, Outline, Unfinished
from stories.alignment import load_aligner
from stories.outline import TOLD, usual_events
from stories.prompt import Prompt
from stories.story import Story, identity


def compose(
    chat: ChatModel, requests: Sequence[GenerationRequest], streams: Sequence[Stream] = ()
) -> list[Generation]:
    """The requests have been settled, so each has its words, its temperature and its own seed.

    `streams` follow them: by the token in one pass, and otherwise as each piece is accepted.
    """
    requests = [
        each.replace(revise=each.revise and with_passages(each.revise)) for each in requests
    ]
    briefs = _briefs(chat, requests)
    writing = {at: each for at, each in enumerate(requests) if not each.plan_only}
    outlines = [Outline.of(b.outline, not r.outline) for b, r in zip(briefs, requests, strict=True)]
    for stream, outline in zip(streams, outlines, strict=False):
        stream.on_plan(outline)
    readers = {at: own.on_text for at, own in enumerate(streams)}
    manuscripts = {
        at: _manuscript(briefs[at], each, readers.get(at))
        for at, each in writing.items()
        if not each.one_pass
    }
    # A fault there would lose the story, unless that has been shown as it was written.
    if manuscripts or writing.keys() - readers.keys():
        load_aligner().check()
    stories: dict[int, Story] = {}

    def results() -> list[Generation]:
        return [
            Generation(_finished(stories[at], each) if at in stories else None, outlines[at])
            for at, each in enumerate(requests)
        ]

    try:
        raw = [at for at in writing if at not in manuscripts]
        asks = [_whole(briefs[at], requests[at], readers.get(at)) for at in raw]
        stories |= zip(raw, _in_one_pass(chat, asks, [briefs[at] for at in raw]), strict=True)
        _in_passages(chat, list(manuscripts.values()))
    except UserError as error:
        for at, own in manuscripts.items():
            stories |= {at: own.story("error" if own.cue else "stop")} if any(own.pieces) else {}
        raise Unfinished(error, [each for each in results() if each.story]) from None
    stories |= {at: own.story() for at, own in manuscripts.items()}
    return results()


def _in_passages(chat: ChatModel, manuscripts: Sequence[Manuscript]) -> None:
    """All the stories advance together, so the writer and the aligner both work in batches."""
    align = load_aligner().align
    kept = [(own, place) for own in manuscripts for place in own.kept]
    for (own, place), each in zip(kept, align([m.passage(p) for m, p in kept]), strict=True):
        [own.delivered[place]] = each.delivered
    while unfinished := [(own, own.cue.event) for own in manuscripts if own.cue]:
        asks = [own.asks(chat) for own, _ in unfinished]
        replies = iter(chat.reply(list(chain(*asks))))
        tried = [
            (own, place, own.read(list(islice(replies, len(asked)))))
            for (own, place), asked in zip(unfinished, asks, strict=True)
        ]
        found = iter(align([own.passage(at, each) for own, at, new in tried for each in new]))
        for own, _, new in tried:
            own.take([replace(one, delivered=next(found).delivered[0]) for one in new])


def _whole(brief: Brief, request: GenerationRequest, on_text: OnText | None) -> Ask:
    most = request.max_tokens or tokens_for(3 * brief.words)
    return replace(_how(request), messages=for_story(brief), max_tokens=most, on_text=on_text)


def _in_one_pass(chat: ChatModel, asks: Sequence[Ask], briefs: Sequence[Brief]) -> list[Story]:
    stories = [
        reply.story.model_copy(update={"outline": list(brief.outline)})
        for brief, reply in zip(briefs, chat.reply(asks), strict=True)
    ]
    if not all(story.text for story in stories):
        raise UserError("The model's reply is empty.")
    return load_aligner().aligned(stories)


def _briefs(chat: ChatModel, requests: Sequence[GenerationRequest]) -> list[Brief]:
    briefs, unplanned = [], {}
    for at, request in enumerate(requests):
        assert request.words
        outline, back = request.outline, request.flashbacks or []
        count = request.length or max([usual_events(request.words), *(n + 1 for n in back)])
        if request.planner and not outline:
            how = request.model_dump(include={"seed", "temperature"})
            outline = planned_by(request.planner, request.text, count, back, **how)
        asked = request.model_dump(include={"text", "messages"})
        prompt = Prompt(**asked, kind=request.input_kind or "prompt", outline=outline)
        briefs.append(Brief.of(prompt, request.words, request.system))
        if not outline:
            unplanned[at] = briefs[at], _how(request, is_plan=True), count, back
    for at, outline in zip(unplanned, planned_by_writer(chat, [*unplanned.values()]), strict=True):
        briefs[at] = replace(briefs[at], outline=outline)
    return briefs


def _manuscript(brief: Brief, request: GenerationRequest, reader: OnPiece | None) -> Manuscript:
    kept = {place: own.strip() for place, own in enumerate(request.passages) if own}
    kept = standing(request.revise, brief.outline) if request.revise else kept
    tries = request.tries if request.story_temperature else 1
    on_piece = reader and (lambda text, event: reader(with_old_gaps(text, request.revise), event))
    return Manuscript(brief, _how(request), tries, kept, on_piece)


def _how(request: GenerationRequest, is_plan: bool = False) -> Ask:
    has_own = is_plan and request.temperature is not None
    heat = request.temperature if has_own else request.story_temperature
    return Ask([], 0, sampling_of(request, heat, is_plan), request.seed, request.banned_words)


def _finished(story: Story, request: GenerationRequest) -> Story:
    delivered = [round(each, 3) for each in story.delivered or ()]
    facts = {
        "title" if request.input_kind == "title" else "prompt": request.text or None,
        "verbatim": with_old_gaps(story.text, request.revise),
        "words": request.words,
        "delivered": delivered,
        "unwritten": [number for number, each in enumerate(delivered, start=1) if each < TOLD],
        "event_ids": story.event_ids or list(map(identity, story.outline or ())),
        "system": request.system,
    }
    return story.model_copy(update=facts)
