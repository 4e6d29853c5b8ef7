"""The defaults that depend on other settings, and hints for the keys of other RL libraries."""

from collections.abc import Mapping
from typing import Any

GRPO = {"samples": 8, "temperature": 0.8, "anchor": 0.05, "generated_share": 0}
"""Under `objective=grpo`, these take the place of the usual defaults."""

GRPO_KEYS = ("kl", "story_temperature")
SAMPLING_KEYS = (
    *("rewards", "extra_rewards", "critic", "graph", "reward_timeout"),
    *("samples", "temperature", "gamma", "anchor", "max_ratio"),
)
TRANSPORT_KEYS = ("beta", "solver", "ot_step", "ot_iterations")
RL_KEYS = (*GRPO_KEYS, *SAMPLING_KEYS, *TRANSPORT_KEYS, "eta", "warmup", "reward", "sentence_loss")
"""Where no objective is named, any of these means `grpo`."""

OTHERS_KEYS = {
    "kl": "kl_coef kl_loss_coef kl_coeff init_kl_coef use_kl_loss kl_beta",
    "samples": "num_generations n group_size rollout_n num_samples",
    "rewards": "reward_funcs reward_weights reward_fn reward_model custom_reward_function",
    "steps": "max_steps total_training_steps total_steps",
    "epochs": "num_train_epochs total_epochs",
    "batch_size": "per_device_train_batch_size train_batch_size global_batch_size",
    "gradient_accumulation": "gradient_accumulation_steps ppo_micro_batch_size_per_gpu",
    "micro_batch_tokens": "ppo_max_token_len_per_gpu use_dynamic_bsz max_tokens_per_gpu",
    "activation_checkpointing": "gradient_checkpointing enable_gradient_checkpointing",
    "learning_rate": "lr",
    "clip": "max_grad_norm grad_clip",
    "max_ratio": "epsilon epsilon_high clip_ratio cliprange",
    "objective": "adv_estimator loss_type",
    "model": "model_name_or_path",
    "data": "dataset_name train_dataset train_files",
    "max_tokens": "max_completion_length max_response_length max_new_tokens",
    "lora.rank": "lora_r lora_rank r",
    "lora.alpha": "lora_alpha",
    "lora.dropout": "lora_dropout",
    "lora.targets": "target_modules lora_target_modules",
    "checkpoint_every": "save_steps save_freq",
    "keep_checkpoints": "save_total_limit max_actor_ckpt_to_keep",
    "validate_every": "eval_steps test_freq",
    "precision": "bf16 fp16 dtype",
    "report_to": "logger log_with",
}
"""For each of our keys, what TRL and verl call it."""


def our_key(key: str) -> str | None:
    """verl's keys are nested, as in `actor_rollout_ref.actor.optim.lr`, so any part may tell."""
    parts = reversed(key.split("."))
    return next((k for p in parts for k, own in OTHERS_KEYS.items() if p in own.split()), None)


def rl_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    return {key: given[key] for key in RL_KEYS if given.get(key) not in (None, [])}


def with_defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    objective = given.get("objective", "grpo" if rl_settings(given) else "supervised")
    return {"objective": objective, **(GRPO if objective == "grpo" else {}), **given}
