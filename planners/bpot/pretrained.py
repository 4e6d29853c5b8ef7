"""The pretrained sketch model, which fills in events and their order but writes no stories."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from basics.errors import UserError
from planners.bpot.sketches import requested_sketch
from planners.decoding import DecoderInput, decode
from planners.draft import SKETCH
from planners.formats.tokens import TokenFormat
from planners.models.backbones import add_markup, load_backbone, save_backbone
from planners.models.lora import without_adapter
from planners.models.manifest import Manifest
from planners.request import BpotOptions, check_range
from planners.sequences import Output
from planners.writer import Writer
from stories.story import Order, Sketch


@dataclass(frozen=True)
class MaskedSketch:
    """A pretraining example: a sketch, and the parts of it that the model has to restore."""

    sketch: Sketch
    masked: frozenset[int] = frozenset()
    """The events that are hidden."""
    hide_order: bool = False


class EventModel(Writer):
    """Its one network is a sketch model, and it writes no stories."""

    format: TokenFormat

    @classmethod
    def of(cls, name: str, manifest: Manifest) -> Self:
        network, tokenizer = load_backbone(name, causal=False)
        add_markup(network, tokenizer, TokenFormat.new_tokens(tokenizer))
        return cls(network, network, tokenizer, manifest)

    def save(self, folder: Path) -> None:
        # Training goes on from a pretrained model with an adapter of its own, if it wants one.
        network = without_adapter(self.sketch_model, merge=True)
        save_backbone(network, self.format.vocabulary.tokenizer, folder / SKETCH)
        self.manifest.write(folder)

    def fits(self, sketch: Sketch) -> bool:
        if len(str(sketch.events).encode()) < self.format.positions:
            return True  # Most sketches are so short that tokenising them is not needed.
        # Any event may be masked, and its blanks may be a token longer than it is.
        least = sum(span.least_tokens for span in self.format.sketch_template(sketch))
        return least + len(sketch.events) + 2 <= self.format.positions

    def output(self, example: MaskedSketch) -> Output:
        events = [None if i in example.masked else e for i, e in enumerate(example.sketch.events)]
        shown = Sketch(events=events, order=example.sketch.order)
        source = self.format.source("", shown, example.hide_order)
        return Output.given(source, self.format.sketch_template(example.sketch))

    def order_input(self, sketch: Sketch) -> DecoderInput:
        """Asks for the order of the sketch's events, without showing its own."""
        source = self.format.source("", sketch, hide_order=True)
        return DecoderInput(source, self.format.order_template(sketch), self.format.positions)

    def infilling_input(self, sketch: Sketch) -> DecoderInput:
        source, template = self.format.source("", sketch), self.format.sketch_template(sketch)
        return DecoderInput(source, template, self.format.positions)

    def decode(self, input: DecoderInput) -> Sketch:
        return self.format.read_sketch(decode(self.sketch_model, self.actions, [input])[0])


class Pretrained:
    """A pretrained model, as `analepsis.load` returns it."""

    def __init__(self, model: EventModel) -> None:
        self._model, self.manifest = model, model.manifest

    def order(self, events: Sequence[Any]) -> list[Order]:
        """For each event but the last, whether it happened `before` or `after` the next."""
        given = BpotOptions.read(events=events).events or []
        check_range("The number of events", len(given), 2)
        if None in given:
            raise UserError("The events to be ordered must all be given.")
        if self.manifest.plan != "sketch":
            raise UserError(f"A model pretrained with plan={self.manifest.plan} has no order.")
        sketch = Sketch(events=given, order=["before"] * (len(given) - 1))
        return self._model.decode(self._model.order_input(self._checked(sketch))).order

    def infill(self, events: Sequence[Any], order: Sequence[str] | str | None = None) -> Sketch:
        """A sketch with these events, and the likeliest ones where they are `None`."""
        options = BpotOptions.read(events=events, order=order)
        sketch = requested_sketch(options, None, self.manifest.length)
        return sketch.filled_from(
            self._model.decode(self._model.infilling_input(self._checked(sketch)))
        )

    def _checked(self, sketch: Sketch) -> Sketch:
        if not self._model.fits(sketch):
            positions = self._model.format.positions
            raise UserError(f"The events do not fit the model's {positions} positions. Give fewer.")
        return sketch
