"""The paper's RNN writer. It has the GPT-2 writer's input, repeated cues and two noises."""

from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from tokenizers import ByteLevelBPETokenizer
from torch import Tensor

from experiments.graphplan_paper.seq2seq import START, Example, Seq2Seq
from experiments.graphplan_paper.sizes import StoriesSize
from experiments.graphplan_paper.trainer import fit
from planners.constraints import finished_sentence
from planners.formats.format import MAX_SENTENCE
from planners.graphplan.lexicon import Lexicon, title_of
from planners.graphplan.settings import WriterSettings
from stories.story import Story

MARKUP = ["<start>", "<EOT>", "<SEP>", "[MASK]", "<cue>", "<stop>"]
END_OF_TITLE, SEPARATOR, MASK, CUE, STOP = range(START + 1, len(MARKUP))


class Outline(NamedTuple):
    text: str
    cues: Sequence[str | None]
    """The phrases in words. `None` is masked."""


class RnnWriter:
    def __init__(
        self, lexicon: Lexicon, train: Sequence[Story], size: StoriesSize, device: torch.device
    ) -> None:
        self.lexicon, self.size = lexicon, size
        self.tokenizer = ByteLevelBPETokenizer(add_prefix_space=True)
        self.tokenizer.train_from_iterator(
            (story.text for story in train), size.tokens, show_progress=False, special_tokens=MARKUP
        )
        torch.manual_seed(0)
        network = Seq2Seq(None, self.tokenizer.get_vocab_size(), size.network)
        self.network = network.to(device).eval()

    def learn(
        self, train: Sequence[Story], valid: Sequence[Story], noise: WriterSettings, path: Path
    ) -> list[float]:
        network = self.network

        def noisy(story: Story) -> Example:
            share = 1.0 if torch.rand(()) < noise.mask_all else noise.mask
            return self.example(story, masked=(torch.rand(len(story.sentences)) < share).tolist())

        held_out = [
            self.example(story, [False] * len(story.sentences))
            for story in valid[: self.size.valid_stories]
        ]
        return fit(
            network,
            train,
            lambda stories: network.loss(list(map(noisy, stories))),
            lambda: network.mean_loss(held_out),
            self.size.network.schedule,
            path,
        )

    def example(self, story: Story, masked: Sequence[bool]) -> Example:
        phrases = zip(self.lexicon.phrases_of(story), masked, strict=True)
        cues = [
            self.lexicon.spell(phrase) if phrase and not hide else None for phrase, hide in phrases
        ]
        source, forced = self._layout(Outline(text=title_of(story), cues=cues))
        target: list[int] = []
        weights: list[float] = []
        for cue, sentence in zip(forced, story.sentences, strict=True):
            text = [*self._encode(sentence)[:MAX_SENTENCE], STOP]
            target += cue + text
            weights += [0.0] * len(cue) + [1.0] * len(text)
        return Example(source, target, weights)

    def write(self, requests: Sequence[Outline]) -> list[list[str]]:
        """A sentence for each cue, greedily."""
        sources, cues = zip(*map(self._layout, requests), strict=True)
        drafts = list(map(_Draft, cues))

        def choose(logits: Tensor) -> Tensor | None:
            stop, word = logits[:, STOP], logits[:, len(MARKUP) :].max(-1)
            choices = (word.indices + len(MARKUP)).tolist(), (stop > word.values).tolist()
            tokens = list(map(_Draft.advance, drafts, *choices))
            is_open = any(not draft.is_done for draft in drafts)
            return torch.tensor(tokens, device=logits.device) if is_open else None

        self.network.decode(sources, choose)
        return [
            [finished_sentence(self.tokenizer.decode(tokens).strip()) for tokens in draft.sentences]
            for draft in drafts
        ]

    def _layout(self, outline: Outline) -> tuple[list[int], list[list[int]]]:
        """What is read, and what is forced before each sentence."""
        cues = [[MASK] if cue is None else self._encode(cue) for cue in outline.cues]
        plan = [token for cue in cues for token in (*cue, SEPARATOR)]
        return [*self._encode(outline.text), END_OF_TITLE, *plan], [[*cue, CUE] for cue in cues]

    def _encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text).ids


class _Draft:
    """One story as it is decoded."""

    def __init__(self, cues: Sequence[list[int]]) -> None:
        self.sentences: list[list[int]] = []
        self._cues = deque(map(deque, cues))
        self._open: list[int] = []

    @property
    def is_done(self) -> bool:
        return not self._cues

    def advance(self, word: int, would_stop: bool) -> int:
        """The next token, given the network's best word and whether it would rather stop."""
        if self.is_done:
            return STOP
        if self._cues[0]:
            return self._cues[0].popleft()
        if (would_stop and self._open) or len(self._open) == MAX_SENTENCE:
            self.sentences.append(self._open)
            self._open = []
            self._cues.popleft()
            return STOP
        self._open.append(word)
        return word
