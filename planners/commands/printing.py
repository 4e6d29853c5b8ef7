"""Stories on the terminal: whole, as JSON, or while they are written."""

import json
from collections.abc import Sequence
from typing import Any

from basics.batches import batches
from basics.terminal import say, warn
from planners.results import Generation, json_answer, show_plan, show_story, show_untold


class Printer:
    """It can follow one story as a stream, and then prints only what has not been shown."""

    def __init__(self, seed: int, as_json: bool) -> None:
        self.seed, self.as_json = seed, as_json
        self._shown, self._plan = "", None

    def on_plan(self, plan: Any) -> None:
        if getattr(plan, "is_planned", False) and plan != self._plan:
            say(f"Outline:\n{show_plan(plan)}\n")
        self._plan = plan

    def on_sentences(self, so_far: list[str]) -> None:
        """A sketch's story is shown whole, as its marks need all of it."""

    def on_text(self, so_far: str, event: int | None = None) -> None:
        if so_far.startswith(self._shown):  # A tokenizer may take back a space.
            print(so_far[len(self._shown) :], end="", flush=True)
            self._shown = so_far

    def finish(self, results: Sequence[Generation], n: int) -> None:
        for warning in dict.fromkeys(result.warning for result in results if result.warning):
            warn(warning)
        if self.as_json:
            for own in batches(results, n):
                print(json.dumps(json_answer(own, self.seed, echo=True)), flush=True)
            return
        for story, plan in results:
            if story:
                self.on_plan(plan)
            text = show_story(story, plan) if story else show_plan(plan)
            rest = text[len(self._shown) :] if text.startswith(self._shown) else f"\n\n{text}"
            print(rest, end="\n\n", flush=True)
            self._shown, self._plan = "", None
            if story and story.outline and story.unwritten:
                warn(show_untold(story))
