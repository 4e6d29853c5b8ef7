"""The one typed configuration, and how recipes and `key=value` overrides make it."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    model_validator,
)

from basics.errors import UserError, excerpt, explain, suggest
from basics.settings import Section
from planners.graphplan.settings import DECAY, PlannerSettings, WriterSettings
from planners.models.manifest import Decoding, MaskUnit, PlanKind
from planners.models.settings import LoraSettings
from rl.defaults import our_key, with_defaults

BUNDLED_REWARDS = (
    "outline",
    "transport",
    "sense",
    "clean",
    "critic",
    "order",
    "faithful",
    "length",
    "diversity",
    "graph",
    "likelihood",
    "judge",
)
OF_EVENTS = ("graph", "likelihood")
"""These judge the sketch and not the words, so only the planner answers for them."""
OF_OUTLINES = ("outline", "transport", "graph")
"""With any of these, a chat model writes from an outline, and plans one where none is given."""
NEED_STORIES = ("length", "likelihood")
_SECRET = re.compile(
    r"""['"](?:(?:[\w-]*(?:api|openai|secret|access|auth|bearer|hf)[_-]?)?(?:key|token)"""
    r"""|[\w-]*(?:secret|password|authorization))['"]:""",
    re.I,
)


def _as_list(value: object) -> object:
    return value.split(",") if isinstance(value, str) else value


class RewardEntry(Section):
    """Any other key of an entry is an option of its reward."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, JsonValue] = Field(init=False)

    name: str
    """A bundled reward, a Hugging Face classifier, or the import path of a function."""
    weight: float = 1.0
    log_as: str | None = Field(None, exclude_if=lambda name: name is None)
    """Its name in the logs, which lets one reward be used twice with other options."""

    @model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, entry: object) -> object:
        return {"name": entry.strip()} if isinstance(entry, str) else entry

    @model_validator(mode="after")
    def _known_options(self) -> Self:
        for option, value in self.options.items():
            if _SECRET.search(str({option: value})):
                raise UserError(
                    f"{option} would be stored with the run. Keep it in the environment."
                )
            is_ours = ("/" in self.name and ":" not in self.name) or self.name in BUNDLED_REWARDS
            if is_ours and self.name != "judge" and (option != "label" or "/" not in self.name):
                raise UserError(f"{option} can have no effect on {self.name}.")
        if self.key == "mean":
            raise UserError("`mean` is the name of the rewards' weighted sum.")
        return self

    @property
    def key(self) -> str:
        return self.log_as or self.name

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}


RewardList = Annotated[list[RewardEntry], BeforeValidator(_as_list)]
TrackerName = Literal["tensorboard", "wandb", "mlflow"]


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
    """A prepared folder or a raw corpus. Unset: the bundled sample of five-sentence stories."""
    columns: str | None = None
    """Settles an ambiguous raw table, as `prepare --columns` does."""
    max_words: int | None = Field(None, ge=1)
    """Longer stories are dropped from a raw corpus, as by `prepare --max-words`."""
    window: int | None = Field(None, ge=1)
    """Training stories with more words are divided into windows, as by `prepare --window`."""
    long_stories: Literal["window", "cut"] = "window"
    """Whether a story that the model has no room for is learned in windows, or only its start."""
    model: str | None = None
    """The backbone: a Hugging Face causal or encoder-decoder model, by name or folder. `tiny` and
    `tiny-causal` are small random ones. Unset: SmolLM2-135M, or BART-base for pretraining."""
    format: Literal["chat", "lines"] | None = None
    """How a causal model is prompted. Unset: `chat` if it has a chat template, and else `lines`."""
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
    micro_batch_tokens: Annotated[int, Field(ge=1)] | Literal["auto"] | None = None
    """The most tokens in one pass, with the batch sorted by length. `auto` fits them to the GPU."""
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
    one_pass_share: float = Field(0.2, ge=0, le=0.9)
    """The chance that a story with an outline is learned in one pass, not passage by passage."""
    shorten: float = Field(0.0, ge=0, le=1)
    """The chance that a story is cut short at a random sentence, to teach other lengths."""
    reveal: float = Field(0.1, ge=0, le=1)
    """The chance that the sketch model is shown an event, so that it can plan toward one."""

    objective: Literal["supervised", "weighted", "policy_gradient", "grpo"] = "supervised"
    """How the model learns. `grpo` rewards the written stories; the middle two are the paper's."""
    rewards: RewardList | None = None
    """What is maximised, as in `[critic, {name: order, weight: 2}]`. A name alone weighs 1."""
    kl: float = Field(0.02, ge=0)
    """The weight of the penalty that holds `grpo` near its supervised start: TRL's `beta`."""
    reward_timeout: float = Field(600, gt=0, le=1e6)
    """The seconds that a reward may take for one batch, after which the run saves and stops."""
    critic: str | None = None
    """The critic behind the `critic` reward: a bundled one's name, or a file."""
    reward: Literal["ot", "position", "sentence", "story"] = "ot"
    """How credit passes between events and sentences: by the transport plan, by equal parts of
    prose, from each event of a sketch to its own sentence, or from all to all."""
    warmup: Annotated[int, Field(ge=0)] | Annotated[float, Field(gt=0, lt=1)] | None = None
    """Purely supervised steps to start with, or their share of all steps. Unset: 3/4 for
    `policy_gradient`, and for `grpo` with neither `init` nor a chat model; else 0."""
    generated_share: float = Field(0.1, ge=0, le=1)
    """The share of the story model's training sketches that are generated, not gold."""
    sentence_loss: Literal["mean", "sum"] = "mean"
    """Over a sentence's tokens: the authors' code takes the mean, their paper the sum."""
    samples: int = Field(4, ge=2)
    """How many samples each input gets: the size of a group."""
    temperature: float = Field(1.0, gt=0)
    """The temperature of those samples."""
    story_temperature: float | None = Field(None, gt=0)
    """The temperature of the stories that `grpo` writes from them. Unset: `temperature`."""
    max_tokens: int | None = Field(None, ge=1)
    """The longest reply that a chat model writes in training. Unset: 512, or for an outline
    enough for half as many words again as were asked for."""
    gamma: float = Field(0.5, ge=0, le=1)
    """The discount on later events' rewards; 0 credits an event with its own alone."""
    anchor: float = Field(1.0, ge=0)
    """The weight of the supervised loss beside the policy gradient."""
    max_ratio: float = Field(2.0, ge=1)
    """Where the importance ratio is truncated."""

    beta: float = Field(0.7, gt=0)
    """β, the width of the cost's RBF kernel."""
    eta: float | None = Field(None, ge=0)
    """η, the weight of the plan's total cost: a loss for sketches, and a reward for prose. Unset:
    2.5 with the paper's OT reward, else 0."""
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
    extra_rewards: RewardList = Field([])
    """Rewards to add to `rewards`, or to its default."""

    ray: bool = True
    """`false` runs one learner and its rollouts in this process, as for a debugger."""
    learners: int | None = Field(None, ge=1)
    """Learner processes. Unset: one, 3 in 4 GPUs, or all those of a `learner` node."""
    actors: int | None = Field(None, ge=0)
    """Rollout actors; 0 decodes in the first learner. Unset: one, or one for each GPU left."""
    engine: Literal["own", "vllm"] = "own"
    """What samples the rollouts: our own decoder, or a vLLM server that each actor starts."""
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
    """`auto` is bf16 on GPUs and CPUs that have it, and else fp32. CPUs then decode in int8."""

    report_to: Annotated[list[TrackerName], BeforeValidator(_as_list)] = Field(["tensorboard"])
    """Where metrics go besides `metrics.jsonl`: any of `tensorboard`, `wandb` and `mlflow`."""
    checkpoint_every: int = Field(100, ge=1)
    """Steps between checkpoints. There is also one every 15 minutes, and at the last step."""
    keep_checkpoints: int = Field(2, ge=1)
    """How many of the newest checkpoints are kept, beside that of the best model."""
    validate_every: int = Field(100, ge=1)
    """Steps between validations. The last step always gets one."""
    valid_size: int = Field(64, ge=1)
    """How many validation stories are used."""
    best_by: Literal["faithful_perplexity", "perplexity"] = "faithful_perplexity"
    """Which checkpoint becomes `model/`: the one with the lowest perplexity among those that
    follow their plans, or, as in the paper, among all. `grpo` chooses by its rewards."""
    decoding: Decoding = "generate"
    """How `evaluate` decodes with the model: as `generate` does, or as the paper does, which is
    greedily and without a ban on repeated verbs."""

    lora: LoraSettings = LoraSettings()
    pretraining: PretrainingSettings = PretrainingSettings()
    planner: PlannerSettings = PlannerSettings()
    writer: WriterSettings = WriterSettings()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        lists = {"rewards": self.rewards or [], "extra_rewards": self.extra_rewards}
        for key, entries in lists.items():
            if len({entry.key for entry in entries}) < len(entries):
                raise UserError(f"{key} names a reward twice. Give one of them a log_as.")
        listed = {entry.key: entry.options for entry in self.rewards or ()}
        for entry in (e for e in self.extra_rewards if listed.get(e.key, e.options) != e.options):
            raise UserError(f"rewards has {entry.key} with other options. Give one a log_as.")
        names = [entry.name for entry in self.reward_entries]
        if "graph" in names and self.graph is None:
            raise UserError("The graph reward needs graph=MODEL, from `analepsis graphplan`.")
        own = [name for name in names if (self.objective, name) != ("weighted", "likelihood")]
        if own and self.objective not in ("grpo", "policy_gradient"):
            problem = f"needs grpo or policy_gradient, not {self.objective}"
            raise UserError(f"The {own[0]} reward {problem}.")
        if self.plan != "sketch" and "order" in names:
            raise UserError(f"The order reward needs an order, and plan={self.plan} has none.")
        needs_sketches = self.objective not in ("supervised", "grpo") or self.pretraining.first
        if self.plan == "none" and needs_sketches:
            raise UserError(
                "plan=none has no sketch model: it takes objective=supervised or grpo, and no "
                "pretraining."
            )
        if self.engine == "vllm" and self.objective != "grpo":
            raise UserError(f"engine=vllm samples for grpo, not for objective={self.objective}.")
        if self.learners and self.learners > 1 and not self.ray:
            raise UserError(f"learners={self.learners} needs Ray; leave out ray=false.")
        return self

    @property
    def uses_ot_reward(self) -> bool:
        return self.reward == "ot" and self.objective != "supervised"

    @property
    def reward_entries(self) -> list[RewardEntry]:
        """Of entries with one name, the last counts."""
        graph = [RewardEntry(name="graph")] if self.graph else []
        entries = [*graph, *(self.rewards or ()), *self.extra_rewards]
        if self.eta and self.format == "chat" and any(e.name in OF_OUTLINES for e in entries):
            entries.append(RewardEntry(name="transport", weight=self.eta))
        return [*{entry.key: entry for entry in entries}.values()]

    @property
    def follows_outlines(self) -> bool:
        return self.format == "chat" and any(e.name in OF_OUTLINES for e in self.reward_entries)

    def is_by_event(self, entry: RewardEntry) -> bool:
        """Whether a reward has a value for each event of an outline, and not for each sentence."""
        return self.format == "chat" and entry.name in ("outline", "graph")

    @property
    def needs_reference(self) -> bool:
        """Besides the KL penalty, the transport plan comes from it."""
        return self.objective == "grpo" and (self.kl > 0 or self.format != "chat")

    def is_rewarded(self, step: int) -> bool:
        return self.objective != "supervised" and step > (self.warmup or 0)

    def with_steps(self, enough: int) -> Self:
        """Settle `steps`, and `warmup`, which depends on them."""
        steps, writes = self.steps or enough, self.init or self.format == "chat"
        is_new = self.objective == "grpo" and not writes
        usual = 0.75 if is_new or self.objective == "policy_gradient" else 0
        warmup = usual if self.warmup is None else self.warmup
        warmup = int(warmup * steps if warmup < 1 else warmup)
        return self.model_copy(update={"steps": steps, "warmup": warmup})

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
            ours = our_key(key)
            hint = (
                (ours and f" Ours is {ours!r}.")
                or suggest(key, known)
                or " docs/configuration.md lists them all."
            )
            raise UserError(f"Unknown key {excerpt(key)}.{hint}")
        *sections, name = key.split(".")
        section = merged
        for part in sections:
            section = section.setdefault(part, {})
        section[name] = str(value) if isinstance(value, Path) else value
    try:
        return Config.model_validate(with_defaults(merged))
    except ValidationError as error:
        raise UserError(explain(error)) from error


def flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
