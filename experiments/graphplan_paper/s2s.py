"""The S2S and S2S(R) baselines: a title in, a chain of phrases out."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from experiments.graphplan import LENGTH
from experiments.graphplan_paper.reward import Reading, rewards
from experiments.graphplan_paper.seq2seq import Example, Seq2Seq
from experiments.graphplan_paper.sizes import PlansSize
from experiments.graphplan_paper.trainer import fit
from planners.graphplan.event_graphs import EventGraphs
from planners.graphplan.lexicon import title_of
from stories.story import Story
from stories.words import words

UNKNOWN, RESERVED = 1, 2
"""In both vocabularies, words and phrases are numbered after the start and the unknown one."""


class S2SPlanner:
    def __init__(
        self,
        event_graphs: EventGraphs,
        train: Sequence[Story],
        size: PlansSize,
        device: torch.device,
    ) -> None:
        self.event_graphs, self.size, lexicon = event_graphs, size, event_graphs.lexicon
        seen = Counter(root for story in train for root in self._roots(title_of(story)))
        roots = [root for root, count in seen.items() if count >= size.least_count]
        self.phrases = lexicon.phrases[: sum(count >= size.least_count for count in lexicon.counts)]
        self._sources = {root: number for number, root in enumerate(roots, RESERVED)}
        self._targets = {phrase: number for number, phrase in enumerate(self.phrases, RESERVED)}
        torch.manual_seed(0)
        network = Seq2Seq(len(roots) + RESERVED, len(self.phrases) + RESERVED, size.network)
        self.network = network.to(device).eval()

    def learn(
        self, train: Sequence[Story], valid: Sequence[Story], reading: Reading | None, path: Path
    ) -> list[float]:
        """Train with eq. 4 under this reading, or with no reward. Validation uses the same loss."""
        network = self.network
        examples, held_out = (
            [self._example(story, reading) for story in part if story.phrases]
            for part in (train, valid)
        )
        schedule = self.size.network.schedule
        return fit(
            network, examples, network.loss, lambda: network.mean_loss(held_out), schedule, path
        )

    def plan(self, titles: Sequence[str], temperature: float = 0) -> list[list[str]]:
        """Greedy at 0. Otherwise sampled, and like GraphPlan with no phrase twice."""
        chosen: list[Tensor] = []
        chance = torch.Generator().manual_seed(0)

        def choose(logits: Tensor) -> Tensor | None:
            keys = logits.cpu()
            keys[:, :RESERVED] = -torch.inf
            if temperature:
                for earlier in chosen:
                    keys.scatter_(1, earlier[:, None], -torch.inf)
                shares = (keys / temperature).softmax(-1)
                chosen.append(torch.multinomial(shares, 1, generator=chance)[:, 0])
            else:
                chosen.append(keys.argmax(-1))
            return chosen[-1].to(logits.device) if len(chosen) < LENGTH else None

        self.network.decode(list(map(self._source, titles)), choose)
        chains = (torch.stack(chosen, 1) - RESERVED).tolist()
        return [[self.phrases[number] for number in chain] for chain in chains]

    def _example(self, story: Story, reading: Reading | None) -> Example:
        title, phrases = title_of(story), story.phrases or []
        target = [self._targets.get(phrase, UNKNOWN) for phrase in phrases[:LENGTH]]
        weights = [1.0] * len(target)
        if reading:
            weights = rewards(self.event_graphs, title, phrases, reading)[:LENGTH].tolist()
        return Example(self._source(title), target, weights)

    def _source(self, title: str) -> list[int]:
        return [self._sources.get(root, UNKNOWN) for root in self._roots(title)] or [UNKNOWN]

    def _roots(self, title: str) -> list[str]:
        return list(map(self.event_graphs.lexicon.root, words(title)))
