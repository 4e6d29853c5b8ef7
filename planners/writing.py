"""Plan, then write: the one way to a story, for `generate`, the server, validation and rollouts.

Beyond the length that it learned from, a model copies its earlier lines and loses its place in the
sketch. So a long story is made in windows. Each has the first sentence, which names who the story
is about, and the last one so far.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice

from basics.seeds import derive
from planners.decoding import DecoderInput, Engine, SamplingParams
from planners.draft import SKETCH, STORY, Draft, Sample
from planners.formats.format import Format, Layout
from planners.sequences import Output, with_given
from stories.readers.normalisation import clean
from stories.story import Sketch, letters
from stories.words import main_verb

GUIDED_SKETCHES = 8
ROOM_FOR_FIRST = 4
"""A smaller window has no room for the story's first sentence."""


def plan_then_write(format: Format, engine: Engine, drafts: Sequence[Draft]) -> list[Sample]:
    samples, drafts = _best_plans(format, engine, drafts), list(drafts)
    if unplanned := {number: draft for number, draft in enumerate(drafts) if draft.events}:
        outputs = engine.generate(SKETCH, [sketch_input(format, d) for d in unplanned.values()])
        for (number, draft), output in zip(unplanned.items(), outputs, strict=True):
            prompt = draft.prompt.model_copy(update={"outline": format.read_outline(draft, output)})
            drafts[number], samples[number].outputs[SKETCH] = replace(draft, prompt=prompt), output
    planned = {}
    for number, (draft, sample) in enumerate(zip(drafts, samples, strict=True)):
        if draft.listener:
            draft.listener.on_plan(sample.plan)
        if draft.writing:
            planned[number] = replace(draft, plan=sample.plan, seed=derive(draft.seed, STORY))
    written = _write(format, engine, list(planned.values()))
    for (number, draft), (sentences, output) in zip(planned.items(), written, strict=True):
        story = format.read_story(draft, sentences, output)
        samples[number] = Sample(draft.plan, story, samples[number].outputs | {STORY: output})
    return samples


def sketch_input(format: Format, draft: Draft) -> DecoderInput:
    return _input(format, draft, format.sketch_layout(draft), draft.planning)


def story_input(format: Format, draft: Draft) -> DecoderInput:
    layout = format.hinted(format.story_layout(draft), draft.plan)
    return _input(format, draft, layout, draft.writing or SamplingParams())


def _best_plans(format: Format, engine: Engine, drafts: Sequence[Draft]) -> list[Sample]:
    """The unguided sketch comes first among a draft's, so guidance never scores below it."""
    counts = [GUIDED_SKETCHES if draft.guide else 1 for draft in drafts]
    rivals = [
        replace(draft, seed=derive(draft.seed, k) if k else draft.seed)
        for draft, count in zip(drafts, counts, strict=True)
        for k in range(count)
    ]
    plans = iter(_plan(format, engine, rivals))
    return [
        max(islice(plans, count), key=lambda own: draft.guide(own.plan) if draft.guide else ())
        for draft, count in zip(drafts, counts, strict=True)
    ]


def _plan(format: Format, engine: Engine, drafts: Sequence[Draft]) -> list[Sample]:
    samples = [Sample(draft.plan, None, {}) for draft in drafts]
    rows = [list(draft.plan.events) for draft in drafts]
    while format.plans and (pending := _open_windows(drafts, rows)):
        windows = []
        for number, places in pending.items():
            plan = Sketch(events=rows[number], order=drafts[number].plan.order)
            used = [e.verb for e in plan.events if e] if len(places) < len(plan.events) else []
            windows.append(_window(replace(drafts[number], plan=plan, used_verbs=used), places))
        outputs = engine.generate(SKETCH, [sketch_input(format, each) for each in windows])
        for (number, places), output in zip(pending.items(), outputs, strict=True):
            for at, event in zip(places, format.read_events(output), strict=True):
                rows[number][at] = rows[number][at] or event
            samples[number].outputs[SKETCH] = output
    return [s._replace(plan=s.plan.filled_from(row)) for s, row in zip(samples, rows, strict=True)]


def _write(
    format: Format, engine: Engine, drafts: Sequence[Draft]
) -> list[tuple[list[str], Output]]:
    """Each draft's sentences, and the output of its last window with the cuts of all."""
    rows = [[*d.sentences, *[None] * (len(d.plan.events) - len(d.sentences))] for d in drafts]
    last = [Output(()) for _ in drafts]
    while pending := _open_windows(drafts, rows):
        windows = [_story_window(drafts[n], rows[n], places) for n, places in pending.items()]
        inputs = [story_input(format, window) for window in windows]
        for at, (number, places) in enumerate(pending.items()):
            if drafts[number].listener:
                own = drafts[number] if format.is_free else windows[at]
                on_span = _reporter(format, own, rows[number], places)
                inputs[at] = replace(inputs[at], on_span=on_span)
        outputs = engine.generate(STORY, inputs)
        for (number, places), window, output in zip(pending.items(), windows, outputs, strict=True):
            rows[number] = _merged(rows[number], places, format.read_sentences(window, output))
            output.cut |= last[number].cut
            last[number] = output
    stories = [[sentence or "" for sentence in row] for row in rows]
    for draft, story in zip(drafts, stories, strict=True):
        if draft.listener and not format.is_free:
            draft.listener.on_sentences(story)
    return list(zip(stories, last, strict=True))


def _open_windows(
    drafts: Sequence[Draft], rows: Sequence[Sequence[object]]
) -> dict[int, list[int]]:
    """For each row that still has an open place, the places of its next window."""
    windows = {}
    for number, row in ((number, row) for number, row in enumerate(rows) if None in row):
        size, first_open = drafts[number].window or len(row), row.index(None)
        kept = [0] if size >= ROOM_FOR_FIRST else []
        start = min(first_open - 1, len(row) - size + len(kept))
        windows[number] = [*kept, *range(start, start + size - len(kept))]
        if len(row) <= size or first_open < min(size - 1, 2):
            windows[number] = list(range(min(size, len(row))))
    return windows


def _window(draft: Draft, places: list[int]) -> Draft:
    events, order = draft.plan.events, draft.plan.order
    if len(places) == len(events):
        return draft
    plan = Sketch(events=[events[at] for at in places], order=[order[at - 1] for at in places[1:]])
    seed = derive(draft.seed, "window", places[-1])
    return replace(draft, plan=plan, goes_on=places[-1] < len(events) - 1, seed=seed)


def _story_window(draft: Draft, story: list[str | None], places: list[int]) -> Draft:
    """The model reads given sentences as training would have cleaned them."""
    given, prompt = (
        [sentence and clean(sentence) for sentence in map(story.__getitem__, places)],
        draft.prompt,
    )
    prompt = prompt.model_copy(update={"text": given[0]}) if prompt.first else prompt
    said = None if draft.said is None else list(filter(None, story))
    return replace(_window(draft, places), prompt=prompt, sentences=given, said=said)


def _merged(story: list[str | None], places: list[int], new: list[str]) -> list[str | None]:
    """A free format fills its one open place with any number of sentences."""
    found = dict(zip(places, new, strict=False))
    return [own or found.get(at) for at, own in enumerate(story)] + [*new[len(places) :]]


def _reporter(
    format: Format, window: Draft, story: list[str | None], places: list[int]
) -> Callable[[Output], None]:
    def report(output: Output) -> None:
        assert window.listener
        if format.is_free:
            window.listener.on_text(format.read_text(window, output))
        else:
            so_far = _merged(story, places, format.read_sentences(window, output))
            window.listener.on_sentences(with_given(so_far, []))

    return report


def _input(format: Format, draft: Draft, layout: Layout, sampling: SamplingParams) -> DecoderInput:
    vocabulary = format.vocabulary
    return DecoderInput(
        *layout,
        sampling,
        draft.seed,
        bans=vocabulary.bans(draft.banned_words),
        said=None if draft.said is None else frozenset(map(letters, draft.said)),
        used_verbs=[vocabulary.encode(v)[0] for v in map(main_verb, draft.used_verbs) if v],
    )
