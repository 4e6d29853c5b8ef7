"""The one typed configuration, and how recipes and `key=value` overrides make it."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, model_validator

from basics.errors import UserError, excerpt, explain, suggest
from basics.settings import Section
from planners.graphplan.settings import DECAY, PlannerSettings, WriterSettings
from planners.models.manifest import Decoding, MaskUnit, PlanKind
from planners.models.settings import LoraSettings

MAIN_REWARDS = ("ot", "sentence", "story")


def _named_or_imported(*names: str) -> AfterValidator:
    def check(value: str) -> str:
        parts = value.replace(":", ".", 1).split(".")
        if value not in names and not (len(parts) > 1 and all(map(str.isidentifier, parts))):
            raise UserError(
                f"{excerpt(value)} is none of {', '.join(map(repr, names))}, nor the import path "
                f"of a function, like my_rewards:brevity.{suggest(value, names)}"
            )
        return value

    return AfterValidator(check)


class WeightedReward(Section):
    name: Annotated[str, _named_or_imported("graph", "order")]
    weight: float = 1.0

    @model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, entry: object) -> object:
        return {"name": entry} if isinstance(entry, str) else entry


class PretrainingSettings(Section):
    """The keys that are also top-level ones take their place while pretraining."""

    first: bool = False
    """Whether `train` pretrains the sketch model before it starts, unless `init` is given."""
    tasks: Literal["joint", "infilling", "order", "autoregressive"] = "joint"
    """Eq. 4, one of its terms alone, or all events from the first, as in Table 5."""
    mask: float = Field(0.25, gt=0, le=1)
    """The chance that infilling masks an event. It always masks one."""
    data: str | None = None
    """A corpus, or a file of event sequences. Unset: `data`."""
    steps: int | None = Field(None, ge=1)
    """Unset: `steps`, or enough for `epochs`."""
    batch_size: int | None = Field(None, ge=1)
    """Unset: `batch_size`."""
    learning_rate: float | None = Field(None, gt=0)
    """Unset: `learning_rate`."""


class Config(Section):
    """`None` is settled when a run starts, from the data and the cluster."""

    data: str | None = None
    """A prepared folder or a raw corpus. Unset: the bundled sample."""
    columns: str | None = None
    """Settles an ambiguous raw table, as `prepare --columns` does."""
    max_words: int | None = Field(None, ge=1)
    """Longer stories are dropped from a raw corpus, as by `prepare --max-words`."""
    window: int | None = Field(None, ge=1)
    """Training stories with more words are divided into windows, as by `prepare --window`."""
    model: str = "facebook/bart-base"
    """The backbone: a Hugging Face encoder-decoder or causal model, by name or folder. `tiny` and
    `tiny-causal` are small random ones."""
    share_network: bool = True
    """Whether one causal network both plans and writes. An encoder-decoder always has two."""
    init: str | None = None
    """A trained model to go on from; or a pretrained one or a Hugging Face folder, for the sketch
    model alone."""
    input: Literal["opening", "prompt", "any"] | None = None
    """What a story is written from: its opening, its prompt or title, or either. Unset: prompts, if
    most stories have one."""
    plan: PlanKind = "sketch"
    """What is planned: events and their order, events alone, or nothing (plain BART)."""
    mask_unit: MaskUnit = "event"
    """Whether an unknown event is one blank, or one for each argument as in Han et al. 2022."""
    seed: int = 0
    """Fixes the order of the data, dropout and every sample."""

    steps: int | None = Field(None, ge=1)
    """Updates to make. Unset: enough for `epochs`."""
    epochs: float = Field(2, gt=0)
    """Passes over the data, if `steps` is unset."""
    batch_size: int = Field(8, ge=1)
    """Stories in one update, over all learners."""
    gradient_accumulation: int = Field(1, ge=1)
    """Passes into which each learner splits its share of a batch. The update stays the same."""
    activation_checkpointing: bool = False
    """Recompute each layer in the backward pass, rather than keep its activations."""
    learning_rate: float = Field(1e-4, gt=0)
    """AdamW's peak rate. It rises over the first 5% of the steps, then falls to a fifth."""
    weight_decay: float = Field(0.01, ge=0)
    """AdamW's weight decay."""
    clip: float = Field(1.0, ge=0)
    """The largest gradient norm; 0 turns clipping off."""
    dropout: bool = True
    """Whether supervised passes use the backbone's dropout."""
    flashback_share: float = Field(0.4, ge=0, lt=1)
    """Stories with a flashback are repeated until they make up this share."""
    prompt_share: float = Field(0.25, ge=0, le=1)
    """Under `input=any`, the chance that a story is learned from its prompt or title."""
    shorten: float = Field(0.0, ge=0, le=1)
    """The chance that a story is cut to a random length, for a corpus whose stories have one."""
    reveal: float = Field(0.1, ge=0, le=1)
    """The chance that the sketch model is shown an event, so that it can plan toward one."""

    objective: Literal["supervised", "weighted", "policy_gradient"] = "policy_gradient"
    """How the sketch model learns."""
    reward: Annotated[str, _named_or_imported(*MAIN_REWARDS)] = "ot"
    """How sentence losses are assigned to events: `ot`, `sentence` or `story`. Or the import path
    of your own function."""
    warmup: int | None = Field(None, ge=0)
    """Purely supervised steps to start with. Unset: 3/4 of them for `policy_gradient`, else 0."""
    generated_share: float = Field(0.1, ge=0, le=1)
    """The share of the story model's training sketches that are generated, not gold."""
    sentence_loss: Literal["mean", "sum"] = "mean"
    """Over a sentence's tokens: the authors' code takes the mean, their paper the sum."""
    samples: int = Field(4, ge=2)
    """Sketches sampled for each story, under `policy_gradient`."""
    temperature: float = Field(1.0, gt=0)
    """The temperature of those samples."""
    gamma: float = Field(0.5, ge=0, le=1)
    """The discount on later events' rewards; 0 credits an event with its own alone."""
    anchor: float = Field(1.0, ge=0)
    """The weight of the supervised sketch loss beside the policy gradient."""
    max_ratio: float = Field(2.0, ge=1)
    """Where the importance ratio is truncated."""

    beta: float = Field(0.7, gt=0)
    """β, the width of the cost's RBF kernel."""
    eta: float | None = Field(None, ge=0)
    """η, the weight of the OT loss. Unset: 2.5 where the OT reward is used, else 0."""
    solver: Literal["ipot", "sinkhorn", "emd"] = "ipot"
    """What finds the transport plan; the last two are POT's."""
    ot_step: float = Field(0.25, gt=0)
    """IPOT's step size, or Sinkhorn's regularisation."""
    ot_iterations: int = Field(5, ge=1)
    """IPOT's steps. Run to convergence, `ot` becomes a one-to-one reward."""

    graph: str | None = None
    """A GraphPlan model, whose eq. 3 is added to each event's reward."""
    decay: float = Field(DECAY, alias="lambda", ge=0, le=1)
    """λ of GraphPlan's eq. 3: 0 heeds only the last event, 1 all alike. Also a plan's default."""
    extra_rewards: Annotated[
        list[WeightedReward], BeforeValidator(lambda v: v.split(",") if isinstance(v, str) else v)
    ] = Field([])
    """Rewards to add: `graph`, `order` or an import path, as in `[order, {name: graph, weight:
    0.5}]`. A name alone weighs 1."""

    ray: bool = True
    """`false` runs one learner and its rollouts in this process, as for a debugger."""
    learners: int | None = Field(None, ge=1)
    """Learner processes. Unset: one, 3 in 4 GPUs, or all those of a `learner` node."""
    actors: int | None = Field(None, ge=0)
    """Rollout actors; 0 decodes in the first learner. Unset: one, or one for each GPU left."""
    learner_gpus: float | None = Field(None, ge=0, le=1)
    """A learner's share of a GPU. Unset: a whole one, unless it must share with actors."""
    actor_gpus: float | None = Field(None, ge=0, le=1)
    """An actor's share of a GPU. Unset: an equal share of what the learners leave."""
    threads: int | None = Field(None, ge=1)
    """torch's threads in each learner and actor. Unset: its share of the cores."""
    staleness: int = Field(0, ge=0)
    """How many updates old a rollout may be. Above 0, actors decode while learners learn."""
    zero: Literal[0, 1, 2, 3] = 0
    """DeepSpeed's ZeRO stage."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` uses GPUs where there are any."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` is bf16 on GPUs that have it. On CPUs it is fp32, with int8 weights for decoding."""

    checkpoint_every: int = Field(100, ge=1)
    """Steps between checkpoints. The last step always gets one."""
    keep_checkpoints: int = Field(2, ge=1)
    """How many of the newest checkpoints are kept, beside that of the best model."""
    validate_every: int = Field(100, ge=1)
    """Steps between validations. The last step always gets one."""
    valid_size: int = Field(64, ge=1)
    """How many validation stories are used."""
    best_by: Literal["faithful_perplexity", "perplexity"] = "faithful_perplexity"
    """What picks `model/`: perplexity among the faithful, or, as in the paper, perplexity alone."""
    decoding: Decoding = "generate"
    """How `evaluate` decodes with the model: as `generate` does, or as the paper does, which is
    greedily and without a ban on repeated verbs."""

    lora: LoraSettings = LoraSettings()
    pretraining: PretrainingSettings = PretrainingSettings()
    planner: PlannerSettings = PlannerSettings()
    writer: WriterSettings = WriterSettings()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names = [entry.name for entry in self.extra_rewards]
        if "graph" in names and self.graph is None:
            raise UserError("The graph reward needs graph=MODEL, from `analepsis graphplan`.")
        if len(set(names)) < len(names):
            raise UserError(f"extra_rewards names a reward twice: {', '.join(names)}.")
        own = [*["graph"] * bool(self.graph), *names, *{self.reward}.difference(MAIN_REWARDS)]
        if own and self.objective != "policy_gradient":
            raise UserError(f"The {own[0]} reward needs policy_gradient, not {self.objective}.")
        if self.plan != "sketch" and "order" in names:
            raise UserError(f"The order reward needs an order, and plan={self.plan} has none.")
        if self.plan == "none" and (self.objective != "supervised" or self.pretraining.first):
            raise UserError(
                "plan=none has no sketch model: it takes objective=supervised and no pretraining."
            )
        if self.learners and self.learners > 1 and not self.ray:
            raise UserError(f"learners={self.learners} needs Ray; leave out ray=false.")
        return self

    @property
    def uses_ot_reward(self) -> bool:
        return self.reward == "ot" and self.objective != "supervised"

    def where_unset(self, **settled: object) -> Self:
        return self.model_copy(
            update={k: v for k, v in settled.items() if getattr(self, k) is None}
        )

    def as_dict(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True)

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.as_dict(), sort_keys=False, allow_unicode=True)


def configure(*layers: Mapping[str, Any]) -> Config:
    """The defaults, overridden by each layer in turn. Keys may be dotted or nested."""
    known = dict(flatten(Config().as_dict()))
    merged: dict[str, Any] = {}
    for key, value in (item for layer in layers for item in flatten(layer)):
        if key not in known:
            hint = suggest(key, known) or " docs/configuration.md lists them all."
            raise UserError(f"Unknown key {excerpt(key)}.{hint}")
        *sections, name = key.split(".")
        section = merged
        for part in sections:
            section = section.setdefault(part, {})
        section[name] = str(value) if isinstance(value, Path) else value
    try:
        return Config.model_validate(merged)
    except ValidationError as error:
        raise UserError(explain(error)) from error


def flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
