"""The one typed configuration, and how recipes and `key=value` overrides make it."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import Field, ValidationError, model_validator

from planners.graphplan.settings import DECAY, PlannerSettings, WriterSettings
from stories.errors import UserError, excerpt, explain, suggest
from stories.settings import Section

RECIPES = Path(__file__).parent / "recipes"


class WeightedReward(Section):
    name: Literal["graph"]
    weight: float = 1.0

    @model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, entry: object) -> object:
        return {"name": entry} if isinstance(entry, str) else entry


class Config(Section):
    """`None` is settled when a run starts, from the data and the cluster."""

    data: str | None = None
    """A prepared folder or a raw corpus. Unset: the bundled sample."""
    columns: str | None = None
    """Settles an ambiguous raw table, as `prepare --columns` does."""
    model: str = "facebook/bart-base"
    """The backbone of both networks: a Hugging Face name or folder, or `tiny`."""
    init: str | None = None
    """A model folder to start from, in place of `model`."""
    input: Literal["opening", "prompt"] | None = None
    """What a story is written from. Unset: prompts, if most stories have one."""
    seed: int = 0
    """Fixes the order of the data, dropout and every sample."""

    steps: int | None = Field(None, ge=1)
    """Updates to make. Unset: enough for `epochs`."""
    epochs: float = Field(2, gt=0)
    """Passes over the data, if `steps` is unset."""
    batch_size: int = Field(8, ge=1)
    """Stories in one update, over all learners."""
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
    reveal: float = Field(0.1, ge=0, le=1)
    """The chance that the sketch model is shown an event, so that it can plan toward one."""

    objective: Literal["supervised", "weighted", "policy_gradient"] = "policy_gradient"
    """How the sketch model learns."""
    reward: Literal["ot", "sentence", "story"] = "ot"
    """How the story model's sentence losses are assigned to events."""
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
    extra_rewards: list[WeightedReward] = Field([])
    """Weights of added rewards, as in `[{name: graph, weight: 0.5}]`. `graph` alone weighs 1."""

    ray: bool = True
    """`false` runs one learner and its rollouts in this process, as for a debugger."""
    learners: int | None = Field(None, ge=1)
    """Learner processes. Unset: one, or three of every four GPUs."""
    actors: int | None = Field(None, ge=0)
    """Rollout actors; 0 decodes in the first learner. Unset: one, or one for each GPU left."""
    learner_gpus: float | None = Field(None, ge=0, le=1)
    """A learner's share of a GPU. Unset: a whole one, unless it must share with actors."""
    actor_gpus: float | None = Field(None, ge=0, le=1)
    """An actor's share of a GPU. Unset: an equal share of what the learners leave."""
    staleness: int = Field(0, ge=0)
    """How many updates old a rollout may be. Above 0, actors decode while learners learn."""
    zero: Literal[0, 1, 2, 3] = 0
    """DeepSpeed's ZeRO stage."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` uses GPUs where there are any."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` is bf16 on GPUs that have it."""

    checkpoint_every: int = Field(100, ge=1)
    """Steps between checkpoints. The last step always gets one."""
    keep_checkpoints: int = Field(2, ge=1)
    """How many of the newest checkpoints are kept."""
    validate_every: int = Field(100, ge=1)
    """Steps between validations. The last step always gets one."""
    valid_size: int = Field(64, ge=1)
    """How many validation stories are used."""

    planner: PlannerSettings = PlannerSettings()
    writer: WriterSettings = WriterSettings()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.extra_rewards and self.graph is None:
            raise UserError("The graph reward needs graph=MODEL, from `analepsis graphplan`.")
        if self.graph and self.objective != "policy_gradient":
            raise UserError(f"The graph reward needs policy_gradient, not {self.objective}.")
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


def read_recipe(recipe: str | Path | None) -> dict[str, Any]:
    """The settings of a YAML file, or of a bundled recipe given by name."""
    if recipe is None:
        return {}
    path = Path(recipe).expanduser()
    if not path.is_file():
        path = RECIPES / f"{recipe}.yaml"
    if not path.is_file():
        names = sorted(str(p.relative_to(RECIPES).with_suffix("")) for p in RECIPES.rglob("*.yaml"))
        raise UserError(
            f"The recipe {str(recipe)!r} is neither a file nor one of {', '.join(names)}."
        )
    try:
        settings = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(settings, dict | None):
        raise UserError(f"{path} must hold `key: value` lines.")
    return settings or {}


def parse_overrides(arguments: Iterable[str]) -> dict[str, Any]:
    """`key=value` arguments. Values are YAML, and text where they are not."""
    overrides = {}
    for argument in arguments:
        key, equals, text = argument.partition("=")
        if not equals:
            raise UserError(f"Expected key=value, such as steps=100, but got {excerpt(argument)}.")
        try:
            value = yaml.safe_load(text)
        except yaml.YAMLError:
            value = text
        overrides[key.strip()] = text if isinstance(value, dict) else value
    return overrides
