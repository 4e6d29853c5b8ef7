"""The pretrained sketch model, which fills in events and their order but writes no stories."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import Any, Self

from torch import nn

from basics.errors import UserError
from planners.bpot.model import SKETCH
from planners.bpot.sketches import requested_sketch
from planners.bpot.token_markup import TokenMarkup, markup_tokens
from planners.constraints import Actions, Span
from planners.decoding import DecoderInput, decode
from planners.models.backbones import add_markup, load_backbone, positions, save_backbone
from planners.models.lora import without_adapter
from planners.models.manifest import Manifest
from planners.request import BpotOptions, check_range
from planners.scoring import Scores, score
from planners.sequences import Output
from stories.story import Order, Sketch


@dataclass(frozen=True)
class MaskedSketch:
    """A pretraining example: a sketch, and the parts of it that the model has to restore."""

    sketch: Sketch
    masked: frozenset[int] = frozenset()
    """The events that are hidden."""
    hide_order: bool = False


class EventModel(nn.Module):
    def __init__(self, name: str, manifest: Manifest) -> None:
        super().__init__()
        self.sketch_model, tokenizer = load_backbone(name, causal=False)
        add_markup(self.sketch_model, tokenizer, markup_tokens(tokenizer))
        self.manifest = manifest
        self.markup = TokenMarkup(tokenizer, manifest, positions(self.sketch_model))
        self.eval()

    @classmethod
    def load(cls, folder: Path, manifest: Manifest) -> Self:
        return cls(str(folder.absolute() / SKETCH), manifest)

    def save(self, folder: Path) -> None:
        # Training goes on from a pretrained model with an adapter of its own, if it wants one.
        network = without_adapter(self.sketch_model, merge=True)
        save_backbone(network, self.markup.vocabulary.tokenizer, folder / SKETCH)
        self.manifest.write(folder)

    @cached_property
    def actions(self) -> Actions:
        size = self.sketch_model.config.vocab_size
        return Actions.of(self.markup.vocabulary, size, self.sketch_model.device)

    def fits(self, sketch: Sketch) -> bool:
        if len(str(sketch.events).encode()) < self.markup.positions:
            return True  # Most sketches are so short that tokenising them is not needed.
        # Any event may be masked, and its blanks may be a token longer than it is.
        least = sum(span.least_tokens for span in self.markup.sketch_template(sketch))
        return least + len(sketch.events) + 2 <= self.markup.positions

    def output(self, example: MaskedSketch) -> Output:
        events = [None if i in example.masked else e for i, e in enumerate(example.sketch.events)]
        shown = Sketch(events=events, order=example.sketch.order)
        source = self.markup.source("", shown, example.hide_order)
        return Output.given(source, self.markup.sketch_template(example.sketch))

    def score(self, examples: Sequence[MaskedSketch]) -> Scores:
        return score(self.sketch_model, list(map(self.output, examples)))

    def orders(self, sketches: Sequence[Sketch]) -> list[list[Order]]:
        """The order that the model finds for each sketch's events, without seeing its own."""
        sources = (self.markup.source("", sketch, hide_order=True) for sketch in sketches)
        decoded = self._decode(sources, map(self.markup.order_template, sketches))
        return [sketch.order for sketch in decoded]

    def infill(self, sketch: Sketch) -> Sketch:
        source, template = self.markup.source("", sketch), self.markup.sketch_template(sketch)
        return sketch.filled_from(self._decode([source], [template])[0].events)

    def _decode(
        self, sources: Iterable[list[int]], templates: Iterable[list[Span]]
    ) -> list[Sketch]:
        inputs = list(map(DecoderInput, sources, templates, repeat(self.markup.positions)))
        outputs = decode(self.sketch_model, self.actions, inputs)
        return [self.markup.read_sketch(output) for output in outputs]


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
        return self._model.orders([self._checked(sketch)])[0]

    def infill(self, events: Sequence[Any], order: Sequence[str] | str | None = None) -> Sketch:
        """A sketch with these events, and the likeliest ones where they are `None`."""
        options = BpotOptions.read(events=events, order=order)
        sketch = requested_sketch(options, None, self.manifest.length)
        return self._model.infill(self._checked(sketch))

    def _checked(self, sketch: Sketch) -> Sketch:
        if not self._model.fits(sketch):
            positions = self._model.markup.positions
            raise UserError(f"The events do not fit the model's {positions} positions. Give fewer.")
        return sketch
