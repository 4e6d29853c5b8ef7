"""A stand-in for a chat model at an endpoint, which plans and writes whatever it is asked to."""

import random
import re

from stories import sample
from tests.endpoint import StandIn

UNTELLABLE, REFUSED = "unicorn", "forbidden"
"""It ignores an event with the first word, and fails at one with the second."""


class Novelist(StandIn):
    def __init__(self):
        super().__init__()
        self.sentences = [s for story in sample.stories() for s in story.sentences if '"' not in s]

    def answer_to(self, body):
        asked, chance = body["messages"][-1]["content"], random.Random(body["seed"])
        if count := re.match(r"Plan .*List its (\d+) events", asked, re.S):
            events = chance.sample(self.sentences, int(count[1]))
            return "\n".join(f"{n}. {event}" for n, event in enumerate(events, start=1))
        event, (one, two, three) = asked.rpartition(": ")[2], chance.sample(self.sentences, 3)
        if REFUSED in event:
            return 400
        told = "" if UNTELLABLE in event else f"It had come true that {event.rstrip('.')}."
        return f"{told} {one}\n\n{two} {three}".strip()
