"""What a reward function is given."""

from dataclasses import MISSING, dataclass, field
from typing import Any

from torch import Tensor

from basics.errors import UserError
from stories.story import Sketch, Story


class _Deferred:
    """A field that may be given as a function, which is called only if a reward reads the field."""

    def __set_name__(self, _: type, name: str) -> None:
        self.name = name

    def __set__(self, batch: object, value: Any) -> None:
        vars(batch)[self.name] = value

    def __get__(self, batch: object, _: type) -> Tensor:
        if batch is None:
            return MISSING  # type: ignore[return-value]  # So the field has no default.
        if callable(value := vars(batch)[self.name]):
            value = vars(batch)[self.name] = value()
        return value


@dataclass(frozen=True, repr=False)
class RewardBatch:
    """One entry, or tensor row, for each sample. The samples of one input are neighbours.

    Tensors are on the CPU, and padded to the longest sketch.
    """

    inputs: list[str]
    sketches: list[Sketch]
    gold: list[Story]
    costs: _Deferred = _Deferred()
    """[sketch, event, sentence]: eq. 7."""
    plans: _Deferred = _Deferred()
    """[sketch, event, sentence]: the transport plan."""
    sentence_losses: _Deferred = _Deferred()
    """[sketch, sentence]: the story model's loss on each gold sentence, given the sketch."""
    mask: Tensor = field()  # type: ignore[misc]
    """[sketch, event]: false for padding and for an opening, whose rewards are ignored."""
    written: list[Story] | None = None
    group_size: int = 1
    """How many samples each input has."""

    @property
    def stories(self) -> list[Story]:
        """What the story model wrote from each sketch, including any opening."""
        if self.written is None:
            raise UserError("A reward that reads stories must ask: function.needs_stories = True.")
        return self.written

    def __len__(self) -> int:
        return len(self.sketches)
