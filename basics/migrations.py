"""What earlier releases stored, in today's terms. The rest of the code knows only those."""

import re
from typing import Any

Fields = dict[str, Any]
OLD_DEFAULT_MODEL = "facebook/bart-base"


def migrated_settings(stored: Fields, kind: str) -> Fields:
    """The dotted keys of a run's `config.yaml` or of a sweep. Only new ones name their `format`."""
    if "format" in stored:
        return stored
    settings = {"format": "lines", "long_stories": "cut", "model": OLD_DEFAULT_MODEL} | stored
    if kind == "graphplan" and settings["model"] == OLD_DEFAULT_MODEL:  # It meant "unset".
        settings["model"] = None
    objective, reward = settings.get("objective"), settings.get("reward", "ot")
    is_function = reward not in ("ot", "sentence", "story")
    if objective == "policy_gradient" and (is_function or settings.get("rewards")):
        settings["rewards"] = [
            reward if is_function else "likelihood",
            *_listed(settings, "rewards"),
        ]
    elif is_function:
        settings["extra_rewards"] = [reward, *_listed(settings, "extra_rewards")]
    return settings | ({"reward": "sentence"} if is_function else {})


def migrated_sweep(stored: Fields) -> Fields:
    if stored["format"] > 1 or not isinstance(settings := stored.get("settings"), dict):
        return stored
    settings = migrated_settings({"objective": "policy_gradient"} | settings, "bpot")
    return stored | {"format": 2, "settings": settings}


def migrated_manifest(stored: Fields) -> Fields:
    config = stored.get("config")
    is_old_planner = stored["format"] < 4 and stored.get("kind") == "graphplan"
    if is_old_planner and isinstance(config, dict) and config.get("model") == OLD_DEFAULT_MODEL:
        return stored | {"config": config | {"model": None}}
    return stored


def migrated_weights(weights: Fields) -> Fields:
    """GraphPlan's writer had another name in checkpoints."""
    return {re.sub(r"^(model\.)?network\.", r"\1story_model.", k): v for k, v in weights.items()}


def _listed(settings: Fields, key: str) -> list[Any]:
    entries = settings.get(key) or []
    return entries.split(",") if isinstance(entries, str) else entries
