"""What a reward function is given."""

from collections.abc import Callable, Sequence
from dataclasses import MISSING, dataclass, field
from typing import Any, Generic, TypeVar

from torch import Tensor

from stories.prompt import Prompt
from stories.story import Sketch, Story

T = TypeVar("T")


class _Deferred(Generic[T]):
    """A field that may be given as a function, which is called only if a reward reads the field."""

    def __set_name__(self, _: type, name: str) -> None:
        self.name = name

    def __set__(self, batch: object, value: T | Callable[[], T]) -> None:
        vars(batch)[self.name] = value

    def __get__(self, batch: object, _: type) -> T:
        if batch is None:
            return MISSING  # type: ignore[return-value]  # So the field has no default.
        if callable(value := vars(batch)[self.name]):
            value = vars(batch)[self.name] = value()
        return value


@dataclass(frozen=True, repr=False)
class RewardBatch:
    """One entry, or tensor row, for each sample. The samples of one input are neighbours.

    Tensors are on the CPU, and padded to the longest story.
    """

    inputs: list[str]
    sketches: list[Sketch]
    gold: _Deferred[list[Story]] = _Deferred()
    costs: _Deferred[Tensor] = _Deferred()
    """[sample, event, sentence]: eq. 7."""
    plans: _Deferred[Tensor] = _Deferred()
    """[sample, event, sentence]: the transport plan."""
    sentence_losses: _Deferred[Tensor] = _Deferred()
    """[sample, sentence]: the story model's loss on each real sentence, given the sketch."""
    mask: Tensor = field()  # type: ignore[misc]
    """[sample, sentence]: false for padding and for an opening, whose rewards are ignored."""
    stories: list[Story] = field(default_factory=list)
    """What was written, including any opening."""
    group_size: int = 1
    """How many samples each input has."""
    prompts: Sequence[Prompt] = ()
    completion_ids: Sequence[list[int]] = ()

    @property
    def columns(self) -> dict[str, list[Any]]:
        """The data's other columns. A row that lacks one has `None`."""
        rows = [p.columns | p.model_dump(include={"outline", "words"}) for p in self.prompts]
        names = dict.fromkeys(name for row in rows for name in row)
        return {name: [row.get(name) for row in rows] for name in names}

    @property
    def completions(self) -> list[str]:
        """Each story's text, without an opening that it was given."""
        told = zip(self.prompts, self.stories, strict=True)
        return [story.text.removeprefix(p.text * p.first).strip() for p, story in told]

    def __len__(self) -> int:
        return len(self.inputs)
