"""What BPOT's two formats share: an event is three spans of text, and tells one sentence."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from planners.constraints import Span
from planners.draft import Draft
from planners.formats.format import Format, Layout
from planners.sequences import Output
from stories.sentences import ends_sentence
from stories.story import Event, Sketch, squeeze

MAX_ARG0, MAX_VERB, MAX_ARG1 = 16, 6, 24
"""The most tokens that the decoder writes for each part of an event."""


class SketchFormat(Format):
    stops_rollouts = True
    """Whether the events of rollouts end where a sentence ends, as those of `generate` do."""

    @property
    def plans(self) -> bool:  # type: ignore[override]
        return self.manifest.plan != "none"

    def read_events(self, output: Output) -> list[Event]:
        fields = [text for text, _ in self.vocabulary.split(output.scored)]
        if self.stops_rollouts:
            fields = [text.removesuffix(".") if ends_sentence(text) else text for text in fields]
        triples = zip(fields[::3], fields[1::3], fields[2::3], strict=True)
        return [Event(arg0=arg0, verb=verb, arg1=arg1) for arg0, verb, arg1 in triples]

    def hinted(self, layout: Layout, plan: Sketch) -> Layout:
        """Each event is its sentence's hint, since sentences mostly copy them."""
        words = [squeeze(f"{e.arg0} {e.verb} {e.arg1}") + "." if e else "" for e in plan.events]
        hints = dict(enumerate(map(self.vocabulary.encode, words)))
        template = [replace(span, hint=hints.get(span.segment, ())) for span in layout.template]
        return layout._replace(template=template)

    def event_spans(
        self,
        event: Event | None,
        index: int,
        closers: Sequence[int],
        greedy: bool = False,
        vary_verbs: bool = False,
    ) -> list[Span]:
        arg0 = verb = arg1 = None
        if event is not None:
            arg0, verb, arg1 = map(self.vocabulary.encode, (event.arg0, event.verb, event.arg1))
        span = partial(Span, greedy=greedy, stops=vary_verbs or self.stops_rollouts)
        return [
            span(closers[0], index, arg0, "optional", MAX_ARG0),
            span(closers[1], index, verb, "words", MAX_VERB, fresh=vary_verbs),
            span(closers[2], index, arg1, "optional", MAX_ARG1),
        ]


def pinned(draft: Draft) -> list[Event | None]:
    """The events that the planner is shown. The opening says more than its own event would."""
    return [None] * draft.prompt.first + draft.plan.events[draft.prompt.first :]
