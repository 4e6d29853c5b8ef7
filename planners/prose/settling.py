"""Checking a request for prose before any model loads, and filling in what it leaves open."""

from statistics import fmean

from basics.errors import UserError
from planners.prose.revision import earlier_story
from planners.request import FOR_PROSE, MAX_TEXT, GenerationRequest
from planners.results import Outline
from stories.outline import FEWEST_WORDS, MAX_EVENTS, usual_words, with_flashbacks
from stories.readers.outlines import outline_of

TEMPERATURE, TOP_P = 0.6, 0.9
USUAL_WORDS, TITLE_WORDS, MAX_PREMISE = 200, 8, 10 * MAX_TEXT
NOT_FOR_PROSE = ("sentences", "order", "events", "graph", "best_of")
FOR_CHAT = ("messages", "sentences", "max_tokens", "stop", "best_of")


def wants_prose(request: GenerationRequest, usual: int | None) -> bool:
    """A model that learned from outlines, and so has a `usual` length, is only chatted with on
    request."""
    is_chat = any(getattr(request, name) for name in FOR_CHAT)
    return any(getattr(request, name) for name in FOR_PROSE) or bool(usual and not is_chat)


def settled(request: GenerationRequest, usual: int | None) -> GenerationRequest:
    unused = [name for name in NOT_FOR_PROSE if getattr(request, name)]
    unused += ["beams"] * (request.beams > 1)
    unused += ["tries"] * (request.one_pass and "tries" in request.model_fields_set)
    unused += [n for n in ("max_tokens", "stop") if getattr(request, n) and not request.one_pass]
    unused += ["passages"] * bool(request.passages and (request.one_pass or request.revise))
    for name in unused:
        raise UserError(f"Prose from an outline takes no {name}.", name)
    request = _revising(request) if request.revise else request
    given = request.plan.outline if isinstance(request.plan, Outline) else request.outline
    outline = None if given is None else outline_of(given, request.flashbacks or ())
    for name in (name for name in ("length", "planner") if outline and getattr(request, name)):
        raise UserError(f"An outline is given, so {name} has nothing to plan.", name)
    if not (outline or request.text.strip()):
        raise UserError("Give a title, a premise or an outline.", "text")
    if len(request.text) > MAX_PREMISE:
        raise UserError(f"The premise is past the limit of {MAX_PREMISE:,} characters.", "text")
    if request.passages and len(request.passages) != len(outline or ()):
        raise UserError("passages needs an outline, and an entry for each event.", "passages")

    events = len(outline or ()) or request.length or max(request.flashbacks or [1])
    with_flashbacks([""] * min(events, MAX_EVENTS), request.flashbacks or ())
    kept = [len(passage.split()) for passage in request.passages if passage]
    if not (words := request.words or (kept and round(max(FEWEST_WORDS, fmean(kept)) * events))):
        words = usual_words(events) if outline or request.length else usual or USUAL_WORDS
        words = max(words, 2 * FEWEST_WORDS * events * bool(request.flashbacks))
    if words < FEWEST_WORDS * events:
        raise UserError(
            f"{words} words cannot hold {events} events. Ask for at least {FEWEST_WORDS * events} "
            "words, or give fewer events.",
            "words",
        )
    is_title = len(request.text.split()) <= TITLE_WORDS and not request.text.rstrip().endswith(".")
    heats = request.story_temperature, request.temperature, TEMPERATURE
    heat = next(each for each in heats if each is not None)
    request = request.replace(story_temperature=heat)
    request.check_sampling(heat, request.temperature)
    return request.replace(
        outline=outline,
        words=words,
        input_kind=request.input_kind or ("title" if is_title else "prompt"),
        top_p=request.top_p if "top_p" in request.model_fields_set else TOP_P,
    )


def _revising(request: GenerationRequest) -> GenerationRequest:
    """What is not given anew is the earlier story's. A new event gets a passage of usual length."""
    if request.one_pass or request.plan_only:
        raise UserError("A revision is written in passages, from an outline.", "revise")
    story = earlier_story(request.revise)
    outline = outline_of(story.outline if request.outline is None else request.outline)
    a_passage = len(story.text.split()) / len(story.passages or story.event_ids or outline)
    is_whole = len(story.passages) == len(story.event_ids or ())
    words = round(max(FEWEST_WORDS, a_passage) * len(outline))
    return request.replace(
        revise=story,
        system=request.system or story.system,
        outline=outline,
        words=request.words or (words if is_whole or not story.words else max(words, story.words)),
        text=request.text or story.prompt or story.title or "",
        input_kind=request.input_kind or ("title" if story.title and not request.text else None),
    )
