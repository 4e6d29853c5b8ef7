"""Does a BPOT model keep to what it is asked, on openings that it has not seen?

    python experiments/bpot.py RUN/model RUN/data [--limit 200] [--save stories.jsonl]

A fifth of the openings are asked for no flashback, and the others for one, at each place in turn.
"""

import argparse
import json
import re
from pathlib import Path
from statistics import fmean

import analepsis
from stories.corpus import Corpus
from stories.metrics import verbs_used
from stories.sentences import split
from stories.story import Sketch, Story

MARKUP = re.compile(r"</?\w+>")
LENGTH = 5


def wanted(index: int) -> Sketch:
    order = ["after" if pair == index % LENGTH else "before" for pair in range(LENGTH - 1)]
    return Sketch.model_validate({"events": [None] * LENGTH, "order": order})


def is_well_formed(story: Story, opening: str, sketch: Sketch) -> bool:
    events = story.events or []
    return (
        story.sentences[0] == opening
        and story.order == sketch.order
        and len(events) == len(story.sentences) == LENGTH
        and all(event.verb for event in events)
        and len(split(" ".join(story.sentences[1:]))) == LENGTH - 1
        and not MARKUP.search(" ".join([story.text, *map(str, events)]))
    )


def faithfulness(planned: list[Story], written: list[Story]) -> float:
    return fmean(
        used
        for plan, story in zip(planned, written, strict=True)
        for used in verbs_used([e.verb for e in plan.events or []][1:], story.sentences[1:])
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--limit", type=int, default=200)
    parser.add_argument("--save", type=Path)
    arguments = parser.parse_args()

    corpus = Corpus(arguments.data)
    seen = {story.sentences[0] for story in corpus.train + corpus.valid}
    unseen = dict.fromkeys(s.sentences[0] for s in corpus.test if s.sentences[0] not in seen)
    openings = list(unseen)[: arguments.limit]
    sketches = [wanted(index) for index in range(len(openings))]
    stories = analepsis.load(arguments.model).write(openings, sketches, seed=0)
    if arguments.save:
        arguments.save.write_text("".join(story.model_dump_json() + "\n" for story in stories))
    figures = {
        "openings": len(openings),
        "well_formed": sum(map(is_well_formed, stories, openings, sketches)),
        "faithfulness": faithfulness(stories, stories),
        "faithfulness_shuffled": faithfulness(stories[1:] + stories[:1], stories),
    }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
