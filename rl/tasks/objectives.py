"""What each objective needs of the model and the data, and its rewards where none are named."""

from collections.abc import Sequence

from basics.errors import UserError
from rl.config import NEED_STORIES, OF_EVENTS, Config, RewardEntry
from stories.prompt import Prompt

GRPO_REWARDS = {"critic": 1, "order": 1, "faithful": 1, "length": 1, "diversity": 0.5}
PROSE_REWARDS = {"outline": 1, "sense": 1.5, "length": 1, "clean": 1}
"""With less weight on `sense`, bare events between filler earn as much as a real story."""
AUTHORS_ETA = 2.5


def check_objective(
    config: Config, prompts: Sequence[Prompt], lacking: Sequence[str] = (), is_prose: bool = False
) -> Config:
    """`lacking` are the rewards that this kind of model has nothing to show to.

    `is_prose` tells that a chat model is to write from outlines, unless its rewards say otherwise.
    """
    is_chat, has_stories = config.format == "chat", prompts[0].story is not None
    if not has_stories:
        if config.objective != "grpo":
            raise UserError(
                f"objective={config.objective} learns from real stories, and the data has only "
                "prompts. Give objective=grpo, or name the stories with --columns story=NAME."
            )
        unused = {"anchor": 0.0, "warmup": 0} | ({} if is_chat else {"eta": 0.0})
        config = config.model_copy(update=unused)
    if config.objective == "supervised":
        return config
    is_prose |= config.follows_outlines
    needs = _unmet_needs(config, lacking, has_stories, is_prose)
    usual = {"likelihood": 1} if config.objective != "grpo" else GRPO_REWARDS
    usual = PROSE_REWARDS if is_prose else usual
    entries = [RewardEntry(name=k, weight=v) for k, v in usual.items() if k not in needs]
    config = config.where_unset(rewards=entries)
    for name in (entry.name for entry in config.reward_entries if entry.name in needs):
        raise UserError(f"The {name} reward needs {needs[name]}.")
    if not config.reward_entries:
        raise UserError(f"objective={config.objective} needs at least one of `rewards`.")
    _check_credit(config, prompts)
    # Groups make a batch very large.
    return config.where_unset(micro_batch_tokens="auto") if config.objective == "grpo" else config


def usual_eta(config: Config) -> float:
    return AUTHORS_ETA if config.uses_ot_reward and config.objective != "grpo" else 0.0


def _unmet_needs(
    config: Config, lacking: Sequence[str], has_stories: bool, is_prose: bool
) -> dict[str, str]:
    """The rewards that cannot be used, each with what it needs."""
    is_chat, lacking = config.format == "chat", [*lacking, *["order"] * (config.plan != "sketch")]
    if config.plan == "none":
        lacking += ["faithful", *(["likelihood"] if is_chat else OF_EVENTS)]
    needs = dict.fromkeys(() if has_stories else NEED_STORIES, "real stories in the data")
    needs |= dict.fromkeys(lacking, "a BPOT model that plans sketches, as `--recipe sketches` has")
    needs |= dict.fromkeys(() if is_chat else ("outline", "transport"), "a chat model")
    return {name: need for name, need in needs.items() if (name, is_prose) != ("length", True)}


def _check_credit(config: Config, prompts: Sequence[Prompt]) -> None:
    if config.reward == "position" and config.format != "chat":
        raise UserError("reward=position is for prose. A sketch's counterpart is reward=sentence.")
    if not config.follows_outlines:
        return
    if config.reward == "sentence":
        raise UserError("reward=sentence is for sketches. Prose takes ot, position or story.")
    if config.input == "opening":
        raise UserError("A story that follows an outline has no given opening. Leave input out.")
    if config.graph and all(prompt.outline or prompt.story for prompt in prompts):
        raise UserError(
            "graph scores the outlines that a chat model plans, so it needs titles or premises "
            "alone, as --columns story=none,outline=none gives. For BPOT, use --recipe sketches."
        )
