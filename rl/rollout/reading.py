"""The passes without gradient that rewards, credit and the KL penalty may need of some groups."""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import torch
from torch import Tensor

from basics.batches import token_slices
from basics.errors import UserError
from planners.draft import SKETCH, STORY
from planners.scoring import score
from planners.sequences import Output
from planners.writer import Writer
from rl.config import Config
from rl.rewards.functions import real_stories
from rl.rollout.group import Group
from rl.transport import Coupling, Transport, pad

PASS_TOKENS = {"cpu": 2048, "cuda": 8192}
_ONE_AT_A_TIME = threading.RLock()
"""Rewards ask from their own threads, and a pass may put hooks on the network."""


class _Pass(NamedTuple):
    """Of one group. `values` are the actions' log-probabilities, or each real sentence's loss."""

    values: Any
    events: Tensor
    sentences: Tensor


class Reading:
    """Each pass is made at most once, and only if something asks for its result."""

    def __init__(self, model: Writer, config: Config, groups: Sequence[Group]) -> None:
        self.model, self.config, self.groups = model, config, groups
        self._passes: dict[str, list[_Pass]] = {}

    def log_probs(self) -> list[list[dict[str, Tensor]]]:
        return [own.values for own in self._made("sampled")]

    def sentence_losses(self) -> Tensor:
        """[sample, sentence]: the loss on each real sentence, given the sample's sketch."""
        return pad([own.values for own in self._made("real")])

    def couplings(self) -> list[Coupling]:
        """`grpo` matches events with the written sentences, and the paper with the real ones."""
        passes = self._made("sampled" if self.config.objective == "grpo" else "real")
        couple, pairs = Transport.of(self.config).couple, zip(passes, self.groups, strict=True)
        return [couple(own.events, own.sentences, group.mask) for own, group in pairs]

    def _made(self, name: str) -> list[_Pass]:
        with _ONE_AT_A_TIME, torch.no_grad():
            if name not in self._passes:
                outputs = ([o for s in g.samples for o in s.outputs.values()] for g in self.groups)
                tokens = [sum(len(o.source) + len(o.tokens) for o in own) for own in outputs]
                most = PASS_TOKENS.get(self.model.story_model.device.type, PASS_TOKENS["cpu"])
                read = self._sampled if name == "sampled" else self._real
                parts = token_slices(tokens, most)
                self._passes[name] = [own for part in parts for own in read(self.groups[part])]
            return self._passes[name]

    def _sampled(self, groups: Sequence[Group]) -> list[_Pass]:
        outputs: dict[str, list[Output]] = {}
        for part, output in (o for g in groups for s in g.samples for o in s.outputs.items()):
            outputs.setdefault(part, []).append(output)
        scores = {
            part: iter(own.split([g.size for g in groups if part in g.samples[0].outputs]))
            for part, own in self.model.score(outputs).items()
        }
        passes = []
        for group in groups:
            parts, log_probs = {k: next(scores[k]) for k in group.samples[0].outputs}, {}
            for part, each in parts.items():
                found = each.sampled_actions(self.model.actions, group.draft.temperature(part) or 1)
                log_probs[part] = found.log_probs.cpu().split([o.actions for o in each.outputs])
            values = [
                {k: v[row].clone() for k, v in log_probs.items()} for row in range(group.size)
            ]
            events, sentences = (parts.get(k, parts[STORY]).embeddings() for k in (SKETCH, STORY))
            passes.append(_Pass(values, events.cpu(), sentences.cpu()))
        return passes

    def _real(self, groups: Sequence[Group]) -> list[_Pass]:
        model, format, config = self.model, self.model.format, self.config
        real_stories([group.prompt for group in groups])
        pairs, sizes = [(g, s) for g in groups for s in g.samples], [g.size for g in groups]
        told = [format.story_output(g.prompt, s.plan) for g, s in pairs]
        stories = sketches = score(model.story_model, told).split(sizes)
        if config.objective == "weighted":  # It credits the real sketch's events.
            real = [format.sketch_output(group.draft) for group in groups]
            sketches = score(model.sketch_model, real, logits=False).split(sizes)
        elif config.objective != "grpo":
            sampled = [sample.outputs[SKETCH] for _, sample in pairs]
            sketches = score(model.sketch_model, sampled, logits=False).split(sizes)
        return [
            _Pass(
                story.sentence_losses(model.actions, config.sentence_loss).cpu(),
                sketch.embeddings().cpu(),
                story.embeddings().cpu(),
            )
            for sketch, story in zip(sketches, stories, strict=True)
        ]


def unavailable() -> NoReturn:
    raise UserError("A chat model has no sentence losses, and a plan only with the outline reward.")
