"""A run's peak memory, worked out before any weight is read, and the refusal of what cannot fit."""

from dataclasses import dataclass, replace
from statistics import fmean
from typing import Self

import psutil
import torch

from basics.errors import UserError
from cluster.placement import Placement
from planners.decoding.engine import BATCH_SIZES
from planners.formats.briefs import room_for
from planners.models.manifest import Kind, Manifest
from planners.models.precision import find_dtype
from planners.models.size import ModelSize
from rl.config import Config
from rl.runs.sizing import rollouts
from rl.tasks.registry import TASKS
from rl.trainer.memory import Memory
from stories.prompt import Prompt

TOKENS_A_WORD = {"chat": 1.4, "sketch": 4}
"""Under BPOT, a word of a story is read with its share of the sketch and of the markup."""
TEMPLATE_TOKENS = 40
CPU_GAPS = 1.2
"""What the C library's allocator loses between the tensors of passes."""
RAY_BYTES = 1.4e9
"""Ray's own processes and the command's."""


@dataclass(frozen=True)
class Footprint:
    memory: Memory
    prompt: float
    story: float
    """The tokens of a usual prompt, and of what is written or learned for it."""

    @classmethod
    def of(cls, kind: Kind, config: Config, prompts: list[Prompt], card: float | None) -> Self:
        manifest = Manifest(kind=kind, input="opening", length=5, plan=config.plan)
        manifest.prompt_format = "chat" if (is_chat := config.format == "chat") else None
        with torch.device("meta"):
            model = TASKS[kind].build_model(config, manifest)
        is_mixed = find_dtype(config.precision, torch.device("cpu"), model) != torch.float32
        is_mixed |= bool(card) and config.precision == "auto"
        each = TOKENS_A_WORD["chat" if is_chat else "sketch"]
        asked = fmean(len(" ".join([p.text, *(p.outline or ())]).split()) for p in prompts)
        story = each * fmean(len(p.story.text.split()) if p.story else 50 for p in prompts)
        if kind == "pretrained" or config.objective == "policy_gradient":
            story /= 2  # These are mostly sketches.
        if is_chat and rollouts(config):
            story = config.max_tokens or max(map(room_for, prompts))
        most = model.format.positions
        prompt = min(TOKENS_A_WORD["chat"] * asked + TEMPLATE_TOKENS * is_chat, most)
        memory = Memory(ModelSize.of(model), config, is_mixed, card)
        return cls(memory, prompt, min(story, most - prompt))

    @property
    def pass_tokens(self) -> float:
        config, given = self.memory.config, self.memory.config.micro_batch_tokens
        stories = rollouts(config) + (not rollouts(config) or config.anchor > 0)
        tokens = config.batch_size * (self.prompt + stories * self.story) / (config.learners or 1)
        tokens /= config.gradient_accumulation
        most = self.memory.pass_tokens if given == "auto" else given or tokens
        whole_stories = (min(tokens, most) - self.prompt) // max(self.story, 1)
        return self.prompt + self.story * max(whole_stories, 1)

    @property
    def passes(self) -> float:
        gaps = 1 if self.memory.card else CPU_GAPS
        return gaps * self.pass_tokens * self.memory.per_token(self.prompt + self.story)

    @property
    def cache(self) -> float:
        memory, config = self.memory, self.memory.config
        rows = config.batch_size * rollouts(config) / (config.actors or 1)
        rows = min(rows, BATCH_SIZES["cuda" if memory.card else "cpu"])
        # On a CPU, the samples of a group share their prompt.
        prompt = self.prompt / (1 if memory.card else rollouts(config, least=1))
        row = (prompt + self.story) * memory.per_cached_token
        return min(rows * row, max(memory.cache_room or rows * row, row))

    @property
    def peak(self) -> float:
        """On the fullest card, or else on one machine that runs every worker."""
        memory, config = self.memory, self.memory.config
        own_cache = 0 if config.actors else self.cache
        learner = memory.learner + (sum if memory.keeps_cache else max)((self.passes, own_cache))
        actor = memory.actor + self.cache
        if not memory.card:
            workers = (config.learners or 1) * learner + (config.actors or 0) * actor
            return workers + RAY_BYTES * config.ray
        cards = map(memory.neighbours, (False, True) if config.actor_gpus else (False,))
        return max(learners * learner + actors * actor for learners, actors in cards)

    def __str__(self) -> str:
        memory = self.memory
        told = f"a learner needs {_gb(memory.learner)}, and {_gb(self.passes)} for its passes"
        if memory.config.actors:
            told += f"; an actor needs {_gb(memory.actor)}"
        told += f"; decoding needs {_gb(self.cache)}" * bool(self.cache)
        where = f"a card of {_gb(memory.card)}" if memory.card else "one machine"
        return f"Memory, without the rewards' models: {_gb(self.peak)} at most on {where}; {told}"

    def check(self, is_here: bool) -> None:
        """`is_here` tells whether workers without a GPU all run on this machine."""
        room = self.memory.card or psutil.virtual_memory().total + psutil.swap_memory().total
        # A machine's estimate can be a fifth too high, and nothing overrules a refusal.
        if self.peak <= room or not (self.memory.card or (is_here and self.peak > 1.2 * room)):
            return
        mends = [change for change, mended in self._changes() if mended.peak <= room]
        advice = f"Set {' or '.join(mends)}." if mends else self._last_resort()
        where = "a card" if self.memory.card else "this machine"
        raise UserError(f"The run needs {_gb(self.peak)}, and {where} has {_gb(room)}. {advice}")

    def _changes(self) -> list[tuple[str, Self]]:
        """Settings that save memory and leave the update as it is, each with what it gives."""
        changes = {"micro_batch_tokens": "auto", "activation_checkpointing": True, "actors": 0}
        changes |= {"zero": 3} if (self.memory.config.learners or 1) > 1 else {}
        return [
            (f"{key}={str(value).lower()}", replace(self, memory=replace(self.memory, config=new)))
            for key, value in changes.items()
            for new in [self.memory.config.model_copy(update={key: value})]
        ]

    def _last_resort(self) -> str:
        memory, size = self.memory, self.memory.size
        if 2 * size.trained > size.weights:
            return "Set lora.rank=16, to train an adapter and not every weight."
        if self.passes > memory.learner:
            return "Set activation_checkpointing=true and a lower max_tokens."
        return "Set a smaller model, or zero=3 with several learners and actors on other cards."


def placed(config: Config, placement: Placement) -> Config:
    """The settings with the workers that the run really has."""
    learners, actors = placement.learners, placement.actors
    own = {"learners": learners.count, "learner_gpus": learners.gpus}
    return config.model_copy(update=own | {"actors": actors.count, "actor_gpus": actors.gpus})


def _gb(size: float) -> str:
    return f"{size / 1e9:.1f} GB"
