"""What each objective needs of the model and the data, and its rewards where none are named."""

from basics.errors import UserError
from rl.config import NEED_STORIES, OF_EVENTS, Config, RewardEntry

GRPO_REWARDS = {"critic": 1, "order": 1, "faithful": 1, "length": 1, "diversity": 0.5}
AUTHORS_ETA = 2.5


def check_objective(config: Config, has_stories: bool, lacking: tuple[str, ...] = ()) -> Config:
    """`lacking` are the rewards that this kind of model has nothing to show to."""
    if config.plan != "sketch":
        lacking += ("order", "faithful", *OF_EVENTS) if config.plan == "none" else ("order",)
    if not has_stories:
        if config.objective != "grpo":
            raise UserError(
                f"objective={config.objective} learns from real stories, and the data has only "
                "prompts. Give objective=grpo, or name the stories with --columns story=NAME."
            )
        config = config.model_copy(update={"anchor": 0.0, "warmup": 0, "eta": 0.0})
    if config.objective == "supervised":
        return config
    useless = (*lacking, *(() if has_stories else NEED_STORIES))
    usual = GRPO_REWARDS if config.objective == "grpo" else {"likelihood": 1}
    entries = [RewardEntry(name=k, weight=v) for k, v in usual.items() if k not in useless]
    config = config.where_unset(rewards=entries)
    for name in (entry.name for entry in config.reward_entries if entry.name in useless):
        needs = (
            "a BPOT model that plans sketches" if name in lacking else "real stories in the data"
        )
        raise UserError(f"The {name} reward needs {needs}.")
    if not config.reward_entries:
        raise UserError(f"objective={config.objective} needs at least one of `rewards`.")
    # Groups make a batch very large.
    return config.where_unset(micro_batch_tokens="auto") if config.objective == "grpo" else config


def usual_eta(config: Config) -> float:
    return AUTHORS_ETA if config.uses_ot_reward and config.objective != "grpo" else 0.0
