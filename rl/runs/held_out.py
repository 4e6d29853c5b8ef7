"""The stories that models are measured on, none of which any of those models has learned from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from basics.errors import UserError
from basics.terminal import say, warn
from planners.models.manifest import Manifest, find_writer
from planners.models.training_stories import TrainingStories
from stories import sample
from stories.annotation import Annotator
from stories.corpus import Corpus, is_prepared, part_named
from stories.prompt import Row
from stories.readers import Found, FoundPrompt, given_parts, read_rows
from stories.story import Story


@dataclass
class Unseen:
    """Tells the stories that some models were not trained on, and counts the others."""

    learned: TrainingStories
    unchecked: list[str]
    """The models that are too old to say what they were trained on."""
    left_out: int = 0

    @classmethod
    def by(cls, models: Iterable[Path]) -> "Unseen":
        own = {str(model): TrainingStories.read(find_writer(model)) for model in models}
        learned = TrainingStories(frozenset().union(*(each.hashes for each in own.values())))
        return cls(learned, [name for name, each in own.items() if not each.is_complete])

    def __call__(self, story: Row) -> bool:
        self.left_out += (is_learned := story in self.learned)
        return not is_learned

    def tell(self, kept: int) -> None:
        if self.left_out and not kept:
            raise UserError(
                f"All {self.left_out:,} stories are training stories of the model, so they cannot "
                "measure it. Give other data."
            )
        if self.left_out:
            say(f"{self.left_out:,} training stories are left out.")
        for name in self.unchecked:
            warn(
                f"{name} does not record all its training stories, so it cannot be checked that "
                "these stories are held out."
            )

    def facts(self) -> dict[str, Any]:
        return {"left_out": self.left_out, "unchecked": self.unchecked}


def held_out(
    data: Path | None, split: str, limit: int | None, columns: str | None, unseen: Unseen
) -> list[Row]:
    """The data's split if it has one, a raw file whole, or else the bundled sample."""
    found: Iterable[Row]
    if data is None:
        found = sample.stories()
    else:
        found = getattr(Corpus(data), split) if is_prepared(data) else _raw(data, split, columns)
    stories = list(islice(filter(unseen, found), limit))
    unseen.tell(kept=len(stories))
    if not stories:
        raise UserError(f"{data} has no {split} stories. Give other data, or another --split.")
    told = [story for story in stories if isinstance(story, Story)]
    return stories if all(story.annotated for story in told) else [*Annotator()(told)]


def default_data(*models: Path) -> Path | None:
    """The prepared data of the first model whose data is still there."""
    places = []
    for folder in map(find_writer, models):
        trained_on = Path(Manifest.read(folder).config.get("data") or folder)
        places += [folder.resolve().parent / "data", trained_on]
    data = next(filter(is_prepared, places), None)
    say(f"Data: {data or 'the bundled sample'}.")
    return data


def _raw(data: Path, split: str, columns: str | None) -> list[Row]:
    parts: dict[Any, Sequence[Path]] = {**given_parts([data])}
    found = list(read_rows(parts.get(split, []) if parts else [data], columns))
    kind = Found if any(isinstance(each, Found) for each in found) else FoundPrompt
    kept: list[Any] = [each for each in found if isinstance(each, kind)]
    if len(kept) < len(found):
        warn(f"{len(found) - len(kept):,} rows hold no story; `analepsis prepare` lists them.")
    return [each.row for each in kept if parts or part_named(each.split) in (None, split)]
