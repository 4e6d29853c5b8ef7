"""A rollout worker: with its own copy of the model, it samples groups and has them rewarded."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import groupby, islice
from typing import Any, Protocol

import torch
from torch import Tensor

from basics.batches import token_slices
from basics.errors import Failure, UserError
from basics.seeds import derive
from basics.waiting import Interrupted, in_background, result_of
from planners.constraints import Actions
from planners.decoding import Engine, LocalEngine
from planners.decoding.vllm import VllmEngine
from planners.draft import STORY
from planners.models import int8
from planners.models.copies import with_weights
from planners.models.inference import optimise
from planners.models.lora import drop_unused_adapter, has_new_tokens
from planners.models.precision import find_dtype, is_mixed, keep_narrow, train_in
from planners.models.types import Network
from planners.scoring import score
from planners.sequences import Output
from planners.writer import Writer
from planners.writing import plan_then_write
from rl.config import Config
from rl.rewards.batch import RewardBatch
from rl.rewards.functions import RewardError, call_rewards, real_stories, reward_functions
from rl.rollout.group import Group, Job, Scored
from rl.rollout.reading import PASS_TOKENS, Reading, unavailable
from rl.transport import Coupling, pad
from stories.alignment import Alignment, load_aligner
from stories.alignment.plan import BETA

Weights = Mapping[str, Tensor]
Pending = Callable[[], list[Any]]
"""Waits for the results of a job, and returns them."""

POLICY, REFERENCE = "policy", "reference"
"""The model that is trained, and the frozen one that a KL penalty compares it with."""


class RolloutFailure(Failure):
    """The workers cannot go on."""


STOPS = RewardError, RolloutFailure, Interrupted
"""What ends a run with its weights sound, so that nothing has to be lost."""


class Workers(Protocol):
    def update_weights(self, name: str, version: int, weights: Weights) -> None:
        """Use these trained weights for the `POLICY` or the `REFERENCE` from now on."""

    def submit(self, job: Job) -> Pending: ...

    def metrics(self) -> dict[str, float]: ...


class RolloutWorker:
    def __init__(
        self,
        model: Writer,
        config: Config,
        device: torch.device,
        precision: str,
        room: float | None = None,
    ) -> None:
        """`precision` is the setting, or `int8` for fp32 with the int8 decoding of `auto`.

        `room` is the bytes that decoding may reserve on a GPU.
        """
        dtype = find_dtype(precision, device, model)
        train_in(model.eval().requires_grad_(False), dtype, device)
        for network in model.children() if dtype == torch.bfloat16 else ():
            keep_narrow(network)
        self.server = _vllm(model, device, room) if config.engine == "vllm" else None
        # Beside vLLM, nothing but a reference's pass needs our own copy on the GPU.
        self.model = model.to(device) if config.needs_reference or not self.server else model
        self.config, self.room = config, room
        self.int8 = precision in ("auto", "int8")  # It applies only where it is faster.
        self.rewards = cache(partial(reward_functions, config))
        self.reference: Writer | None = None
        self.versions: dict[str, int] = {}
        self._optimised: set[torch.nn.Module] = set()

    @torch.no_grad()
    def update_weights(self, name: str, version: int, weights: Weights) -> None:
        if name == REFERENCE:
            typed = {k: v.to(self.model.get_parameter(k).dtype) for k, v in weights.items()}
            self.reference = with_weights(self.model, typed)
            for network in self.reference.children():
                drop_unused_adapter(network)
        else:
            for key, value in weights.items():
                self.model.get_parameter(key).copy_(value)
            self._optimised.clear()
            if self.server:
                with _as_rollout_failure():
                    self.server.publish()
        self.versions[name] = version

    def submit(self, job: Job) -> Pending:
        finish = self.start(job)
        return partial(result_of, in_background(finish)) if self.config.staleness else finish

    @torch.no_grad()
    def start(self, job: Job) -> Pending:
        """Do what needs the present weights. The rest may go on while the next job is sampled."""
        if job.stage != "sample":
            runs = groupby(job.items, lambda item: item[0])
            work = self._score if job.stage == "score" else self._engine().generate
            return [each for part, own in runs for each in work(part, [i for _, i in own])].copy
        groups = self._sample(job.items)
        if not job.rewarded:
            return groups.copy
        config, reading = self.config, Reading(self.reference or self.model, self.config, groups)
        if job.learned and config.needs_reference:
            groups = [
                replace(g, reference=own)
                for g, own in zip(groups, reading.log_probs(), strict=True)
            ]
        if job.learned and self.model.format.plans:
            groups = [
                replace(g, coupling=own) for g, own in zip(groups, reading.couplings(), strict=True)
            ]
        self.rewards()  # They are made here, since two jobs may be rewarded at once.
        # Validation aligns as `align` does, so that a sweep's trials are measured alike.
        return partial(self._reward, groups, reading, config.beta if job.learned else BETA)

    def metrics(self) -> dict[str, float]:
        return {}

    def _engine(self) -> Engine:
        return self.server or LocalEngine(self, self.room)

    def _sample(self, groups: Sequence[Group]) -> list[Group]:
        drafts = [
            replace(g.draft, seed=derive(g.draft.seed, k)) for g in groups for k in range(g.size)
        ]
        with _as_rollout_failure():
            samples = iter(plan_then_write(self.model.format, self._engine(), drafts))
        version = self.versions.get(POLICY, 0)
        return [replace(g, samples=list(islice(samples, g.size)), version=version) for g in groups]

    def _reward(self, groups: list[Group], reading: Reading, beta: float) -> list[Group]:
        is_chat, size = self.model.format.is_free, groups[0].size
        if self.config.follows_outlines:
            groups = _aligned(groups, beta)

        def couplings() -> list[Coupling]:
            if not is_chat:
                return reading.couplings()
            return [group.coupling or unavailable() for group in groups]

        samples = [sample for group in groups for sample in group.samples]
        plain = {} if is_chat else {"messages": None}
        prompts = [group.prompt.model_copy(update=plain) for group in groups for _ in group.samples]
        batch = RewardBatch(
            inputs=[prompt.text for prompt in prompts],
            sketches=[sample.plan for sample in samples],
            gold=partial(real_stories, prompts),
            costs=lambda: pad([each.cost for each in couplings()]),
            plans=lambda: pad([each.plan for each in couplings()]),
            sentence_losses=unavailable if is_chat else reading.sentence_losses,
            mask=pad([group.mask for group in groups]),
            stories=[sample.story for sample in samples if sample.story],
            group_size=size,
            prompts=prompts,
            completion_ids=[_completion(s.outputs[STORY], is_chat) for s in samples if s.story],
        )
        rewards = call_rewards(self.rewards(), batch)
        by_event = {e.key for e in self.config.reward_entries if self.config.is_by_event(e)}
        for n, group in enumerate(groups):
            rows, events = slice(n * size, (n + 1) * size), (group.coupling or group).mask
            own = {
                name: reward.part(rows, (events if name in by_event else group.mask).shape[1])
                for name, reward in rewards.items()
            }
            groups[n] = replace(group, rewards=own)
        return groups

    @property
    def actions(self) -> Actions:
        return self.model.actions

    def network(self, part: str) -> Network:
        """It is quantised when it first decodes with new weights, or else decodes as it is.

        A merged copy would double the memory, and in 16 bits would round small updates away.
        """
        network = self.model.network(part)
        needs_copy = (self.int8 and int8.is_faster(network)) or has_new_tokens(network)
        if needs_copy and network not in self._optimised:
            optimise(network, self.int8)
            self._optimised.add(network)
        return network

    def _score(self, part: str, outputs: Sequence[Output]) -> list[Scored]:
        network, tokens = self.model.network(part), [len(o.source) + len(o.tokens) for o in outputs]
        passes = (score(network, outputs[few]) for few in token_slices(tokens, PASS_TOKENS["cpu"]))
        return [
            Scored(own.losses.cpu(), self.actions.is_text(own.tokens).cpu(), own.embeddings().cpu())
            for scores in passes
            for own in scores.split([1] * len(scores.outputs))
        ]


def _aligned(groups: Sequence[Group], beta: float) -> list[Group]:
    """Each story gets its `tells` and `delivered`, and each group its transport plans."""
    told = [sample.story for group in groups for sample in group.samples if sample.story]
    alignments = load_aligner().align(told, beta)
    stories, found = map(Alignment.of, alignments, told), iter(alignments)
    return [
        replace(
            group,
            samples=[sample._replace(story=next(stories)) for sample in group.samples],
            coupling=Coupling.of_prose(list(islice(found, group.size)), beta),
        )
        for group in groups
    ]


def _vllm(model: Writer, device: torch.device, room: float | None) -> VllmEngine:
    network, share = model.story_model, None
    if device.type == "cuda" and not is_mixed(network):
        raise UserError("engine=vllm runs adapters in bf16, which this run or this GPU lacks.")
    if room:  # It takes a share of the whole card, for its weights and its cache.
        weights = sum(each.nbytes for each in network.parameters())
        share = round((weights + room) / torch.cuda.get_device_properties(device).total_memory, 3)
    size = network.config.get_text_config().vocab_size
    return VllmEngine(network, model.format.actions(size, torch.device("cpu")), share)


@contextmanager
def _as_rollout_failure() -> Iterator[None]:
    try:
        yield
    except Failure as error:
        raise RolloutFailure(str(error)) from error


def _completion(output: Output, is_chat: bool) -> list[int]:
    """As in TRL, a reply that was cut off has no end token."""
    return output.scored[: -1 if is_chat and output.cut else None]
