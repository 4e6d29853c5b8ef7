"""Fill in the events, order and phrases that a story lacks.

spaCy and torch take seconds to import, so each is imported where it is first needed.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from basics.errors import UserError, excerpt
from stories.story import Event, Order, Story

if TYPE_CHECKING:
    from spacy.tokens import Doc

Extractor = Literal["spacy", "allennlp"]


class Annotator:
    """Annotates stories. It is cheap to send to a worker, because models load on first use.

    Args:
        events: `spacy` for rules over spaCy's parse, or `allennlp` for the paper's extractor.
        order: The folder of a trained order model; without one, rules of grammar label the order.
        srl_archive: The path or URL of AllenNLP's model; without one, the published one.
    """

    def __init__(
        self, events: Extractor = "spacy", order: Path | None = None, srl_archive: str | None = None
    ) -> None:
        if events not in get_args(Extractor):
            raise UserError(f"{excerpt(events)} is not an event extractor; use spacy or allennlp.")
        if srl_archive and events != "allennlp":
            raise UserError("Only AllenNLP reads an SRL archive; add `--events allennlp`.")
        # Workers run in another folder.
        if srl_archive and "://" not in srl_archive:
            srl_archive = str(Path(srl_archive).expanduser().resolve())
        self.events = events
        self.order = None if order is None else Path(order).expanduser().resolve()
        self.srl_archive = srl_archive

    def check(self) -> None:
        """Download and load the models once, so that a mistake is found before workers start."""
        from stories.annotation import allennlp, parser

        if self.order is not None:
            from stories.annotation import order_model

            order_model.load(self.order)
        if self.events == "allennlp":
            allennlp.check(self.srl_archive)
        parser.load()

    def __call__(self, stories: list[Story]) -> list[Story]:
        """Annotate the stories, in order. No story's result depends on the others in the batch."""
        return [
            story if story.annotated else self._complete(story, parses)
            for story, parses in zip(stories, self._parses(stories), strict=True)
        ]

    def _parses(self, stories: list[Story]) -> Iterator[list[Doc]]:
        """The parsed sentences of each story that needs them. spaCy gets them as one batch."""
        wanted = [story.sentences if self._needs_parse(story) else [] for story in stories]
        stream: Iterator[Doc] = iter(())
        if any(wanted):
            from stories.annotation import parser

            stream = parser.parse(sentence for sentences in wanted for sentence in sentences)
        return (list(islice(stream, len(sentences))) for sentences in wanted)

    def _needs_parse(self, story: Story) -> bool:
        order_by_rules = story.order is None and self.order is None
        return story.events is None or story.phrases is None or order_by_rules

    def _complete(self, story: Story, parses: list[Doc]) -> Story:
        story = story.model_copy()
        if story.events is None:
            story.events = self._events(parses)
        if story.order is None:
            story.order = self._order(story, parses)
        if story.phrases is None:
            from stories.annotation.phrases import phrases_of

            story.phrases = [phrase for parse in parses for phrase in phrases_of(parse)]
        return story

    def _events(self, parses: list[Doc]) -> list[Event]:
        from stories.annotation import allennlp, events

        if self.events == "allennlp":
            return allennlp.events_of(parses, self.srl_archive)
        return [events.event_of(parse) for parse in parses]

    def _order(self, story: Story, parses: list[Doc]) -> list[Order]:
        if self.order is not None:
            from stories.annotation import order_model

            return order_model.load(self.order).label(story.sentences)
        from stories.annotation import order

        return order.order_of(parses)


def events_of(sentences: Sequence[str]) -> list[Event]:
    [story] = Annotator()([Story(sentences=list(sentences), phrases=[])])
    return story.events or []


def order_of(stories: Iterable[Sequence[str]]) -> list[list[Order]]:
    """The order in time that our labeller finds in each story's sentences."""
    bare = [Story(sentences=list(s), events=[Event()] * len(s), phrases=[]) for s in stories]
    return [story.order or [] for story in Annotator()(bare)]
