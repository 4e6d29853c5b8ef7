"""Does a BPOT model keep to what it is asked, on openings that it has not seen?

    python experiments/bpot.py RUN/model RUN/data [--limit 200] [--save stories.jsonl]

Each opening is asked for one flashback, at each place in turn.
"""

import argparse
import json
import random
import re
from pathlib import Path
from statistics import fmean
from typing import Any

import analepsis
from stories.annotation import order_of
from stories.corpus import Corpus
from stories.metrics.text import verbs_used
from stories.sentences import split
from stories.story import Sketch, Story

MARKUP = re.compile(r"</?\w+>")
LENGTH = 5
EDITS = 100


def wanted(index: int) -> Sketch:
    order = ["after" if pair == index % (LENGTH - 1) else "before" for pair in range(LENGTH - 1)]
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


def flashback_rates(stories: list[Story]) -> dict[str, float]:
    """How often our labeller finds a flashback, by what was asked."""
    found = order_of(story.sentences for story in stories)
    pairs = [
        p for s, f in zip(stories, found, strict=True) for p in zip(s.sketch.order, f, strict=True)
    ]
    return {
        f"flashback_on_{label}": fmean(
            judged == "after" for asked, judged in pairs if asked == label
        )
        for label in ("after", "before")
    }


def edits_followed(model: Any, stories: list[Story], donors: list[Story]) -> int:
    """In how many stories a sentence takes up the verb of a random real event put in its place."""
    chance, sketches, edits = random.Random(0), [], []
    events = [event for donor in donors for event in donor.events or ()]
    for story in stories:
        place, sketch = chance.randrange(1, LENGTH), story.sketch
        # A verb that counts, and that the sentence does not hold already.
        while verbs_used([(event := chance.choice(events)).verb], [story.sentences[place]]) != [
            False
        ]:
            pass
        sketch.events[place] = event
        sketches.append(sketch)
        edits.append((place, event.verb))
    rewritten = model.write([story.sentences[0] for story in stories], sketches)
    pairs = zip(edits, rewritten, strict=True)
    return sum(verbs_used([verb], [story.sentences[place]])[0] for (place, verb), story in pairs)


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
    model = analepsis.load(arguments.model)
    stories = model.write(openings, sketches, seed=0)
    if arguments.save:
        arguments.save.write_text("".join(story.model_dump_json() + "\n" for story in stories))
    figures = {
        "openings": len(openings),
        "well_formed": sum(map(is_well_formed, stories, openings, sketches)),
        "faithfulness": faithfulness(stories, stories),
        "faithfulness_shuffled": faithfulness(stories[1:] + stories[:1], stories),
        **flashback_rates(stories),
        f"edits_followed_of_{len(stories[:EDITS])}": edits_followed(
            model, stories[:EDITS], corpus.test
        ),
    }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
