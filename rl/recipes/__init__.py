"""Where settings come from: recipes, and `key=value` arguments."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from basics.errors import UserError, excerpt, suggest
from rl.config import flatten

RECIPES = Path(__file__).parent
MAX_DEPTH = 10


def bundled_recipes() -> list[str]:
    return sorted(str(p.relative_to(RECIPES).with_suffix("")) for p in RECIPES.rglob("*.yaml"))


def read_recipe(recipe: str | Path | None, beside: Path = Path(), depth: int = 0) -> dict[str, Any]:
    """The dotted settings of a YAML file or a bundled recipe, over those of what it `extends`."""
    if not recipe:
        return {}
    path = beside / Path(recipe).expanduser()
    if not path.is_file():
        path = RECIPES / f"{recipe}.yaml"
    if not path.is_file():
        names = bundled_recipes()
        hint = suggest(str(recipe), names) or f" Those are {', '.join(names)}."
        raise UserError(f"The recipe {str(recipe)!r} is neither a file nor a bundled one.{hint}")
    settings = dict(flatten(read_yaml(path)))
    base = settings.pop("extends", None)
    if not isinstance(base, str | None) or depth > MAX_DEPTH:
        raise UserError(f"{path}: `extends` takes one other recipe, and cannot lead in a circle.")
    return read_recipe(base, path.parent, depth + 1) | settings


def default_recipe(given: Mapping[str, Any]) -> dict[str, Any]:
    """A run that names no model to start from goes on from the starter that suits its settings.

    A starter of prose has the sample of outlines as its data, and not that of five sentences.
    """
    if str(given.get("init") or given.get("model")).startswith("starter-prose"):
        return {"data": read_recipe(RECIPES / "default.yaml")["data"]}
    if any(map(given.get, ("model", "init", "plan", "mask_unit", "pretraining.first"))):
        return {}
    objective = given.get("objective", "grpo")
    plans = objective not in ("grpo", "supervised") or given.get("format") == "lines"
    settings = read_recipe(RECIPES / ("sketches.yaml" if plans else "default.yaml"))
    start = {key: value for key, value in settings.items() if key in ("data", "init")}
    return settings if objective == "grpo" else start


def read_yaml(path: Path) -> dict[str, Any]:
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
