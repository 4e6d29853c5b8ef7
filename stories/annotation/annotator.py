"""The annotator: which annotations a story lacks, and who makes them."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

from stories.story import Story


@dataclass(frozen=True)
class Annotator:
    events: Literal["spacy", "allennlp"] = "spacy"
    order: Path | None = None
    srl_archive: str | None = None

    def check(self) -> None:
        from stories.annotation import parser

        parser.locate()

    def __call__(self, stories: list[Story]) -> list[Story]:
        pending = [story for story in stories if not story.annotated]
        if not pending:
            return list(stories)
        from stories.annotation import events, order, parser, phrases

        parses = parser.parse(sentence for story in pending for sentence in story.sentences)
        done = []
        for story in stories:
            if not story.annotated:
                story = story.model_copy()
                docs = list(islice(parses, len(story.sentences)))
                if story.events is None:
                    story.events = [events.event_of(doc) for doc in docs]
                if story.order is None:
                    story.order = order.order_of(docs)
                if story.phrases is None:
                    story.phrases = [phrase for doc in docs for phrase in phrases.phrases_of(doc)]
            done.append(story)
        return done
