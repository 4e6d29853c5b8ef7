"""Training the coherence models by the margin loss (eq. 1), and measuring them on held-out stories.

Negatives are drawn by frequency. Uniform ones would teach only that common phrases are likely, and
every plan would be made of them.
"""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from basics.batches import batches
from basics.terminal import progress
from planners.graphplan.coherence import Coherence
from planners.graphplan.lexicon import Lexicon, title_of
from planners.graphplan.settings import PlannerSettings
from planners.sequences import padded
from stories.story import Story

BATCH_SIZE = 256
MIN_STEPS = 150
LEARNING_RATE, WEIGHT_DECAY, DROPOUT = 0.01, 0.1, 0.2
WINDOW, MAX_TITLE_TERMS, MAX_TERMS = 10, 12, 64
"""A longer chain is trained on in windows; a longer title or story gives its first terms."""
EXTRA_TITLES, EXTRA_TITLE_LENGTH = 6, 3
"""Titles are few and short, so a few words drawn from the story serve as extra titles."""
TITLE_BIAS = 0.7
EXCLUSIVE_SHARE = 0.03


def title_terms(lexicon: Lexicon, text: str) -> list[int]:
    return lexicon.terms_of(text)[:MAX_TITLE_TERMS] or [-1]


class Windows:
    """Stories as padded tensors, with -1 for padding. Unknown phrases are numbered too."""

    def __init__(self, stories: Sequence[Story], lexicon: Lexicon, model: Coherence) -> None:
        numbers = dict(lexicon.numbers)
        chains, titles, terms = [], [], []
        for story in stories:
            chain = [numbers.setdefault(phrase, len(numbers)) for phrase in story.phrases or ()]
            for window in batches(chain, WINDOW):
                chains.append(window)
                titles.append(title_terms(lexicon, title_of(story)))
                terms.append(lexicon.terms_of(story.text)[:MAX_TERMS] or [-1])
        cpu = torch.device("cpu")
        self.chains, self.titles, self.terms = (padded(x, cpu, -1) for x in (chains, titles, terms))
        self.parts = model.parts(list(numbers))
        self.frequencies = torch.tensor(lexicon.counts, dtype=torch.float)
        in_titles, in_stories = (
            (rows.flatten() + 1).bincount(minlength=len(lexicon.terms) + 1)
            for rows in (self.titles, self.terms)
        )
        self.title_odds = ((in_titles + 0.5) / (in_stories + 5)) ** TITLE_BIAS
        """[term + 1]: how readily a story's term is drawn for an extra title."""
        self.title_odds[0] = 1e-9

    def __len__(self) -> int:
        return len(self.chains)


@dataclass(frozen=True)
class PairLogits:
    """The logits of true pairs, and of the same anchors with random phrases."""

    true: Tensor
    """[pair]"""
    random: Tensor
    """[pair, negative]"""
    counted: Tensor
    """[pair, negative]: false where the random phrase is in the anchor's story after all."""

    def loss(self, margin: float) -> Tensor:
        hinge = (margin - self.true.sigmoid()[:, None] + self.random.sigmoid()).relu()
        return (hinge * self.counted).sum() / self.counted.sum().clamp(min=1)

    def wins(self) -> Tensor:
        """1 where the true pair ranks higher, and a half for a tie."""
        return (((self.true[:, None] - self.random).sign() + 1) / 2)[self.counted]


def pair_logits(
    model: Coherence, windows: Windows, rows: Tensor, negatives: int, either_way: bool = False
) -> tuple[PairLogits, PairLogits]:
    """The event-event and the input-event logits of some windows, with shared negatives."""
    chains = windows.chains[rows]
    drawn = windows.frequencies.multinomial(negatives, replacement=True)
    phrases, others = model.embed(windows.parts[chains]), model.embed(windows.parts[drawn])
    foreign = (chains[:, :, None] != drawn).all(1)

    true, random = model.event_logits(phrases, phrases), model.event_logits(phrases, others)
    if either_way:
        true = true.maximum(true.mT)
        random = random.maximum(model.event_logits(others, phrases).mT)
    pairs = ((chains[:, :, None] != chains[:, None]) & (chains[:, None] >= 0)).triu()
    row, first, second = pairs.nonzero(as_tuple=True)
    events = PairLogits(true[row, first, second], random[row, first], foreign[row])

    inputs = model.read(windows.titles[rows])[:, None]
    if model.training:
        inputs = torch.cat([inputs, model.read(_extra_titles(windows, rows))], dim=1)
    true, random = model.input_logits(inputs, phrases), model.input_logits(inputs, others)
    row, title, place = (chains[:, None] >= 0).expand_as(true).nonzero(as_tuple=True)
    return events, PairLogits(true[row, title, place], random[row, title], foreign[row])


def _extra_titles(windows: Windows, rows: Tensor) -> Tensor:
    """Draw [story, title, place] titles of one to three terms, favouring terms common in titles."""
    terms, shape = windows.terms[rows], (len(rows), EXTRA_TITLES, EXTRA_TITLE_LENGTH)
    places = windows.title_odds[terms + 1].multinomial(shape[1] * shape[2], replacement=True)
    drawn = terms.gather(1, places).view(shape)
    lengths = torch.randint(1, EXTRA_TITLE_LENGTH + 1, (*shape[:2], 1))
    return drawn.where(torch.arange(EXTRA_TITLE_LENGTH) < lengths, -1)


def train(stories: Sequence[Story], lexicon: Lexicon, settings: PlannerSettings) -> Coherence:
    model = Coherence(lexicon, settings.width, DROPOUT)
    windows = Windows(stories, lexicon, model)
    per_epoch = math.ceil(len(windows) / BATCH_SIZE)
    epochs = max(settings.epochs, math.ceil(MIN_STEPS / per_epoch))
    tables = [model.stems.weight, model.wholes.weight]
    layers = [p for p in model.parameters() if all(p is not table for table in tables)]
    groups: list[Any] = [{"params": tables}, {"params": layers, "lr": LEARNING_RATE / 10}]
    optimizer = torch.optim.AdamW(groups, LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, epochs * per_epoch)
    with progress(epochs) as show:
        for epoch in range(1, epochs + 1):
            for rows in torch.randperm(len(windows)).split(BATCH_SIZE):
                events, inputs = pair_logits(model, windows, rows, settings.negatives)
                optimizer.zero_grad()
                (events.loss(settings.margin) + inputs.loss(settings.margin)).backward()
                optimizer.step()
                schedule.step()
            show(epoch, f"coherence models, epoch {epoch}/{epochs}")
    return model.eval()


@torch.no_grad()
def measure(
    model: Coherence, stories: Sequence[Story], lexicon: Lexicon, tau: float | None = None
) -> dict[str, float]:
    """Measure the accuracies, τ (unless it is given), what τ excludes, and the neutral scores."""
    windows = Windows(stories, lexicon, model)
    batches = torch.arange(len(windows)).split(16)
    logits = [pair_logits(model, windows, batch, 32) for batch in batches]
    events, inputs = map(_joined, zip(*logits, strict=True))
    pairs = _joined([pair_logits(model, windows, b, 32, either_way=True)[0] for b in batches])
    if tau is None:
        tau = pairs.true.sigmoid().quantile(EXCLUSIVE_SHARE).item()

    def neutral(scores: PairLogits) -> Tensor:
        return (logsigmoid(scores.true).mean() + logsigmoid(scores.random).mean()) / 2

    measures = {
        "event_accuracy": events.wins().mean(),
        "input_accuracy": inputs.wins().mean(),
        "exclusive_true": (pairs.true.sigmoid() < tau).float().mean(),
        "exclusive_random": (pairs.random.sigmoid() < tau)[pairs.counted].float().mean(),
        "neutral_event": neutral(events),
        "neutral_input": neutral(inputs),
    }
    return {"tau": tau} | {name: value.nan_to_num().item() for name, value in measures.items()}


def _joined(parts: Sequence[PairLogits]) -> PairLogits:
    return PairLogits(*(torch.cat(field) for field in zip(*map(astuple, parts), strict=True)))
