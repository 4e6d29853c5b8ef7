"""Which settings have an effect on a run: one that has none is refused, and is not recorded."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from basics.errors import UserError
from planners.models.manifest import Kind
from planners.models.settings import LoraSettings
from rl.config import BUNDLED_REWARDS, Config, flatten
from rl.defaults import GRPO_KEYS, RL_KEYS, SAMPLING_KEYS, TRANSPORT_KEYS, rl_settings

SAMPLING_OBJECTIVES = ("grpo", "policy_gradient")
OFF_AT_ZERO = (
    *("warmup", "eta", "staleness", "actors", "learner_gpus", "actor_gpus", "lora.dropout"),
    *("generated_share", "flashback_share", "reveal", "shorten", "pretraining.first", "anchor"),
)
"""To turn off what a run would not do anyway is to get what was asked for."""
_BPOT_ONLY = ("input", "share_network", "prompt_share", "shorten", "reveal", "generated_share")
_OF_STORIES = ("max_words", "window", "long_stories", "flashback_share", "prompt_share", "shorten")
_READING = ("data", "columns", "max_words", "window")
_PLANNER_KEYS = (*_READING, "seed", "lambda", "planner.", "writer.steps", "init", "ray")

Rule = tuple[tuple[str, ...], object, str]
"""Keys, or sections that end in a dot; whether they are idle; and why."""


@dataclass(frozen=True)
class Start:
    """What is known of the networks and the data that a run starts from."""

    is_causal: bool | None = None
    is_trained: bool = False
    """Whether `init` brings every network."""
    uses_model: bool = True
    adapter: LoraSettings | None = None
    is_prepared: bool = False
    """Whether the data is used as it is."""
    takes_any: bool = True
    """Whether the model may come to take any kind of input."""
    has_stories: bool = True


def with_objective(
    kind: Kind, recipe: Mapping[str, Any], arguments: Mapping[str, Any], is_sweep: bool = False
) -> dict[str, Any]:
    """The recipe's settings and the arguments over them, with the objective that they mean.

    A recipe's objective stands, unless it has no use for an RL setting among the arguments.
    """
    given, named = {**recipe, **arguments}, recipe.get("objective")
    if "objective" not in arguments:
        own = named if kind == "bpot" or named == "grpo" else "supervised"
        asked = [k for k, v in rl_settings(arguments).items() if v or k not in OFF_AT_ZERO]
        is_unused = any(_match(k, _by_objective(str(own), given.get("eta"))) for k in asked)
        is_unused |= own == "weighted" and "rewards" in asked
        if (named and is_unused) or (is_sweep and named in (None, "supervised")):
            given["objective"] = "grpo"
    objective = given.get("objective")
    samples = objective in SAMPLING_OBJECTIVES[: {"bpot": 2, "graphplan": 1}.get(kind, 0)]
    if not samples and (kind == "pretrained" or "objective" in arguments):
        unused = {"rewards", "extra_rewards", "graph"}.difference(arguments)
        given = {key: value for key, value in given.items() if key not in unused}
    return given


def refuse_idle(arguments: Mapping[str, Any], config: Config, kind: Kind, start: Start) -> None:
    in_use = dict(flatten({"lora": start.adapter.model_dump() if start.adapter else {}}))
    in_use |= {"plan": "none"} if config.format == "chat" else {}
    for key, value in arguments.items():
        is_as_asked = value in (None, []) or (key in OFF_AT_ZERO and not value)
        if key == "objective" and kind != "bpot" and value != config.objective:
            raise UserError(f"This command cannot train with objective={value}.")
        if not (is_as_asked or in_use.get(key) == value) and (
            reason := why_idle(key, config, kind, start)
        ):
            raise UserError(f"{key} can have no effect here: {reason}. Leave it out.")
    never_starts = config.steps and (config.warmup or 0) >= config.steps
    if "warmup" in arguments and never_starts and config.objective != "supervised":
        raise UserError(
            f"warmup takes all {config.steps} steps, so {config.objective} never starts."
        )


def used_settings(config: Config, kind: Kind, start: Start) -> dict[str, Any]:
    """What a model's manifest records."""
    used: dict[str, Any] = {}
    for key, value in flatten(config.as_dict()):
        if not why_idle(key, config, kind, start):
            section, _, name = key.rpartition(".")
            (used.setdefault(section, {}) if section else used)[name] = value
    if start.adapter and "lora" in used and config.lora.rank != 0:
        used["lora"] = start.adapter.model_dump()
    return used


def why_idle(key: str, config: Config, kind: Kind = "bpot", start: Start = Start()) -> str | None:
    if kind == "graphplan" and config.writer.steps == 0 and not key.startswith(_PLANNER_KEYS):
        return "writer.steps=0 trains no network"
    for rules in (_by_command, _by_networks, _by_rewards, _by_workers):
        if reason := _match(key, rules(config, kind, start)):
            return reason
    return None


def _match(key: str, rules: Iterator[Rule]) -> str | None:
    section = key.partition(".")[0] + "."
    return next((why for keys, idle, why in rules if idle and {key, section} & {*keys}), None)


def _by_command(config: Config, kind: Kind, start: Start) -> Iterator[Rule]:
    first, tasks = config.pretraining.first and not config.init, config.pretraining.tasks
    yield ("planner.", "writer."), kind != "graphplan", "only `graphplan` uses it"
    yield (
        (*_BPOT_ONLY, "decoding", "format", "pretraining.first"),
        kind != "bpot",
        "only `train` uses it",
    )
    yield (*RL_KEYS, "lambda", "best_by"), kind == "pretrained", "pretraining has no use for it"
    bpots = ("plan", "mask_unit", "flashback_share", "pretraining.", "graph")
    yield bpots, kind == "graphplan", "GraphPlan has no use for it"
    cause = "init takes the place of pretraining" if config.init else "pretraining.first is off"
    yield ("pretraining.",), kind == "bpot" and not first, cause
    yield ("pretraining.mask",), tasks in ("order", "autoregressive"), f"{tasks} does no infilling"
    yield ("columns", "max_words"), start.is_prepared, "the data is prepared already"
    of_stories = (*_OF_STORIES, "one_pass_share", "reveal", "generated_share", "anchor", "warmup")
    why = "it needs real stories, and the data has only prompts"
    yield of_stories, not start.has_stories, why
    yield ("eta",), not start.has_stories and config.format != "chat", why
    yield ("epochs",), config.steps, f"steps={config.steps} sets the length, unless it is null"


def _by_networks(config: Config, kind: Kind, start: Start) -> Iterator[Rule]:
    named = "init" if config.init else "writer.model"
    yield ("model",), not start.uses_model, f"{named} brings every network"
    yield ("writer.model", "share_network"), start.is_trained, "init brings every network"
    yield ("share_network",), start.is_causal is False, "an encoder-decoder always has two networks"
    yield ("format",), start.is_causal is False, "an encoder-decoder has a format of its own"
    is_chat, may_chat = config.format == "chat", config.format is None and start.is_causal is None
    yield ("plan", "gamma"), is_chat, "a chat model writes with no plan, unless format=lines"
    yield ("max_tokens", "one_pass_share"), not (is_chat or may_chat), "only format=chat uses it"
    yield ("mask_unit",), start.is_causal, "a causal model reads no blanks"
    takes_one = not start.takes_any if config.input is None else config.input != "any"
    yield ("prompt_share",), takes_one, "it needs input=any"
    of_plans = ("share_network", "mask_unit", "reveal", "generated_share", "best_by")
    yield of_plans, config.plan == "none", "plan=none has no sketch model"
    of_adapter = ("lora.alpha", "lora.dropout", "lora.targets")
    yield of_adapter, start.adapter, "the adapter of init keeps its own settings"
    yield of_adapter, not config.lora.rank, "there is no adapter without lora.rank"
    yield ("lora.dropout",), not config.dropout, "dropout=false turns it off"


def _by_objective(objective: str, eta: object) -> Iterator[Rule]:
    now = f"and objective={objective}"
    yield GRPO_KEYS, objective != "grpo", f"only grpo uses it, {now}"
    sampling = tuple(key for key in SAMPLING_KEYS if (objective, key) != ("weighted", "rewards"))
    yield (
        sampling,
        objective not in SAMPLING_OBJECTIVES,
        f"only grpo and policy_gradient use it, {now}",
    )
    of_rewards = ("reward", "sentence_loss", *(() if eta else ("warmup", *TRANSPORT_KEYS)))
    yield of_rewards, objective == "supervised", "objective=supervised has no reward"


def _by_rewards(config: Config, kind: Kind, start: Start) -> Iterator[Rule]:
    yield from _by_objective(config.objective, config.eta)
    is_grpo, plans = config.objective == "grpo", kind == "bpot" and config.plan != "none"
    weights = {entry.name: entry.weight for entry in config.reward_entries}
    # A user's own reward may read the transport plan, and the losses on the real story.
    has_own = config.format != "chat" and any(
        n not in BUNDLED_REWARDS and "/" not in n for n in weights
    )
    has_critic = "critic" in weights or (is_grpo and config.rewards is None)
    yield ("critic",), not has_critic, "critic is not among the rewards"
    samples = config.objective in SAMPLING_OBJECTIVES
    why = f"only grpo and policy_gradient use it, and objective={config.objective}"
    yield ("lambda",), kind == "bpot" and not samples, why
    yield ("lambda",), kind == "bpot" and not config.graph, "it needs graph=MODEL"
    yield ("lambda",), weights.get("graph") == 0, "the graph reward's weight is 0"
    follows = config.follows_outlines
    why = "no sketch is planned, and outline is not among the rewards"
    yield ("eta", "reward"), not (plans or follows), why
    yield TRANSPORT_KEYS[1:], follows, "the plan for prose is exact"
    uses_transport = has_own or follows or (plans and (config.uses_ot_reward or config.eta))
    yield TRANSPORT_KEYS, not uses_transport, "neither the OT reward nor the OT loss is in use"
    yield ("ot_step", "ot_iterations"), config.solver == "emd", "solver=emd is exact"
    yield ("ot_iterations",), config.solver == "sinkhorn", "solver=sinkhorn runs until it converges"
    reads_losses = has_own or "likelihood" in weights
    yield ("sentence_loss",), is_grpo and not reads_losses, "likelihood is not among the rewards"
    is_overruled = is_grpo and not (plans or follows) and config.story_temperature
    yield ("temperature",), is_overruled, "only stories are sampled, at story_temperature"
    warms_up = (
        not (config.init or config.format == "chat") if config.warmup is None else config.warmup
    )
    yield ("generated_share",), is_grpo and not warms_up, "grpo uses it only in its warmup"
    yield ("best_by",), is_grpo, "grpo chooses its best model by its rewards"
    has_rollouts = config.objective != "supervised" or (plans and config.generated_share)
    yield ("staleness",), not has_rollouts, "there are no rollouts"


def _by_workers(config: Config, kind: Kind, start: Start) -> Iterator[Rule]:
    yield ("actors", "actor_gpus", "learner_gpus"), not config.ray, "ray=false runs one process"
    yield ("actor_gpus",), config.actors == 0, "there are no actors"
    yield ("actor_gpus", "learner_gpus"), config.device == "cpu", "device=cpu uses no GPU"
