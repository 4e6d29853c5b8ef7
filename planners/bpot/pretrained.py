"""The sketch model alone, as pretraining leaves it: it knows events and order, and no text."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from torch import nn

from basics.errors import UserError
from planners import asking
from planners.bpot.markup import Markup, markup_tokens
from planners.bpot.model import SKETCH
from planners.bpot.wishes import Events, read_events, wanted_sketch
from planners.constraints import Actions
from planners.decoding import DecoderInput, decode
from planners.limits import MAX_LENGTH
from planners.models.backbones import add_markup, load_backbone, positions
from planners.models.manifest import Manifest
from planners.scoring import Scores, score
from planners.sequences import Output
from stories.story import Order, Sketch


@dataclass(frozen=True)
class Puzzle:
    """A sketch to restore from what is shown of it."""

    sketch: Sketch
    masked: frozenset[int] = frozenset()
    """The events that are hidden."""
    hide_order: bool = False


class EventModel(nn.Module):
    def __init__(self, name: str, manifest: Manifest) -> None:
        super().__init__()
        self.sketch_model, tokenizer = load_backbone(name)
        add_markup(self.sketch_model, tokenizer, markup_tokens(tokenizer))
        self.manifest = manifest
        self.markup = Markup(tokenizer, manifest, positions(self.sketch_model))
        self.eval()

    @classmethod
    def load(cls, folder: Path, manifest: Manifest) -> Self:
        return cls(str(folder.absolute() / SKETCH), manifest)

    def save(self, folder: Path) -> None:
        self.sketch_model.save_pretrained(folder / SKETCH)
        self.markup.vocabulary.tokenizer.save_pretrained(folder / SKETCH)
        self.manifest.write(folder)

    @cached_property
    def actions(self) -> Actions:
        size = self.sketch_model.config.vocab_size
        return Actions.of(self.markup.vocabulary, size, self.sketch_model.device)

    def fits(self, sketch: Sketch) -> bool:
        if len(str(sketch.events).encode()) < self.markup.positions:
            return True  # Most are too short to need tokenising.
        # Any event may be masked, and its blanks may be a token longer than it is.
        template = self.markup.sketch_template(sketch)
        return (
            sum(s.least_tokens for s in template) + len(sketch.events) + 2 <= self.markup.positions
        )

    def output(self, puzzle: Puzzle) -> Output:
        events = [None if i in puzzle.masked else e for i, e in enumerate(puzzle.sketch.events)]
        shown = Sketch(events=events, order=puzzle.sketch.order)
        source = self.markup.source("", shown, puzzle.hide_order)
        return Output.given(source, self.markup.sketch_template(puzzle.sketch))

    def score(self, puzzles: Sequence[Puzzle]) -> Scores:
        return score(self.sketch_model, list(map(self.output, puzzles)))

    def orders(self, sketches: Sequence[Sketch]) -> list[list[Order]]:
        """The order that the model finds for each sketch's events, without seeing its own."""
        markup = self.markup
        requests = [
            DecoderInput(
                markup.source("", s, hide_order=True), markup.order_template(s), markup.positions
            )
            for s in sketches
        ]
        outputs = decode(self.sketch_model, self.actions, requests)
        return [markup.read_sketch(output.tokens).order for output in outputs]

    def infill(self, sketch: Sketch) -> Sketch:
        markup = self.markup
        request = DecoderInput(
            markup.source("", sketch), markup.sketch_template(sketch), markup.positions
        )
        [output] = decode(self.sketch_model, self.actions, [request])
        return sketch.filled_from(markup.read_sketch(output.tokens))


class Pretrained:
    """A pretrained model, as `analepsis.load` returns it."""

    def __init__(self, model: EventModel) -> None:
        self._model, self.manifest = model, model.manifest

    def order(self, events: Events) -> list[Order]:
        """For each event but the last, whether it happened `before` or `after` the next."""
        given = read_events(events)
        asking.check_count("The number of events", len(given), 2, MAX_LENGTH)
        if None in given:
            raise UserError("The events to be ordered must all be given.")
        if self.manifest.plan != "sketch":
            raise UserError(f"This model was pretrained with plan={self.manifest.plan}: no order.")
        sketch = Sketch(events=given, order=["before"] * (len(given) - 1))
        return self._model.orders([self._fitting(sketch)])[0]

    def infill(self, events: Events, order: Sequence[str] | str | None = None) -> Sketch:
        """A sketch with these events, and the likeliest ones where they are `None`."""
        sketch = wanted_sketch(order, None, None, events, self.manifest.length)
        return self._model.infill(self._fitting(sketch))

    def _fitting(self, sketch: Sketch) -> Sketch:
        if not self._model.fits(sketch):
            positions = self._model.markup.positions
            raise UserError(f"The events do not fit the model's {positions} positions. Give fewer.")
        return sketch
